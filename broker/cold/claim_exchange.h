#pragma once

#include <map>
#include <set>

#include "broker/common/claims.h"
#include "broker/common/cold_store.h"

namespace runnel::broker {

/// Puts a store's new claim in the place of its old ones, and learns what other stores claim.
struct ClaimExchange {
  /// It blocks and throws, and needs nothing of the broker, so another thread calls it.
  void run(const ColdStore& cold);

  /// Empty if the store needs no object.
  std::string key;
  ObjectIds needed;
  /// All claims that the catalog knows. Those with the value true are to be removed.
  std::map<std::string, bool> known;
  /// The objects to look for in the claims that it does not know. With none, those are not read.
  ObjectIds sought;
  /// Whether the claims that have any of them are removed.
  bool adopts = false;

  // The outcome.

  std::set<std::string> removed;
  /// Those of `sought` that another store needs.
  std::set<std::uint64_t> shared;

 private:
  /// Returns false if it has gone since it was listed.
  bool read(const ColdStore& cold, const std::string& other, std::uint64_t size);
  void remove(const ColdStore& cold, const std::string& old);
};

}  // namespace runnel::broker
