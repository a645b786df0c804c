#pragma once

#include <optional>
#include <vector>

#include "broker/common/object_store.h"

// A claim is a small object in which a store lists the objects that it needs, for its copies to
// see.
namespace runnel::broker {

inline constexpr std::string_view claim_prefix = "claim-";

using ObjectIds = std::vector<std::uint64_t>;

/// The catalog has this row before the claim is sent. So a claim that a catalog does not know is
/// from another store, or from a copy of this one that has run since the two parted.
struct StoredClaim {
  /// The number rises with each claim, so that a listing which misses a claim that was just
  /// replaced finds its successor.
  std::uint64_t number = 0;
  /// The id is random, since two copies of a store would reach the same numbers.
  std::uint64_t id = 0;
  std::uint64_t owner = 0;
  /// How long its broker may take to make another one when this one is removed.
  std::chrono::milliseconds answer_time{};

  [[nodiscard]] std::string key() const;
};

bool is_claim_key(std::string_view key);
std::string encode_claim(const ObjectIds& objects);
/// Gives nothing if the claim is damaged.
std::optional<ObjectIds> decode_claim(std::string_view bytes);

}  // namespace runnel::broker
