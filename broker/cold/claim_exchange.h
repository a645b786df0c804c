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

  /// The key of the new claim. It is empty if the store needs no object.
  std::string key;
  ObjectIds needed;
  /// All claims that the catalog knows. Those with the value true are to be removed.
  std::map<std::string, bool> known;
  /// The objects to look for in the claims that the catalog does not know. If this is empty, those
  /// claims are not read.
  ObjectIds sought;
  /// Whether to remove the claims that name any object in `sought`.
  bool adopts = false;

  // The outcome.

  std::set<std::string> removed;
  /// Those of `sought` that another store needs.
  std::set<std::uint64_t> shared;

 private:
  /// Returns false if the claim has gone since it was listed.
  bool read(const ColdStore& cold, const std::string& other, std::uint64_t size);
  void remove(const ColdStore& cold, const std::string& old);
};

}  // namespace runnel::broker
