#include "broker/cold/claim_exchange.h"

#include <algorithm>

namespace runnel::broker {
namespace {

constexpr int most_listings = 16;
// A claim of this size lists far more objects than a broker has memory for.
constexpr std::uint64_t largest_claim = 256_MiB;

}  // namespace

void ClaimExchange::run(const ColdStore& cold) {
  if (!key.empty()) cold.objects->put(key, encode_claim(needed));
  std::ranges::sort(sought);
  std::set<std::string> seen{key};
  for (int listings = 0; listings < most_listings; ++listings) {
    bool is_whole = true;
    for (const auto& [listed, size] : cold.objects->list(std::string{claim_prefix})) {
      if (!is_claim_key(listed) || seen.contains(listed)) continue;
      if (const auto own = known.find(listed); own != known.end()) {
        if (own->second) remove(cold, listed);
      } else if (!sought.empty() && !read(cold, listed, size)) {
        // The next listing has the claim that has taken its place.
        is_whole = false;
        continue;
      }
      seen.insert(listed);
    }
    if (is_whole) return;
  }
  throw make_error(ErrorCode::cold_store_unavailable,
                   "the cold store {} lists claims that it does not have", cold.settings.location);
}

bool ClaimExchange::read(const ColdStore& cold, const std::string& other, std::uint64_t size) {
  std::string bytes(std::clamp<std::uint64_t>(size, 1, largest_claim), '\0');
  try {
    bytes.resize(cold.objects->get(other, 0, bytes));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::damaged) throw;
    return false;
  }
  std::optional<ObjectIds> theirs = decode_claim(bytes);
  if (!theirs) {
    throw make_error(ErrorCode::damaged,
                     "no object is deleted, since the claim {}/{} is damaged: start the store that "
                     "has made it, or delete it",
                     cold.settings.location, escape(other));
  }
  std::erase_if(*theirs,
                [this](std::uint64_t id) { return !std::ranges::binary_search(sought, id); });
  if (!adopts) shared.insert(theirs->begin(), theirs->end());
  if (adopts && !theirs->empty()) remove(cold, other);
  return true;
}

void ClaimExchange::remove(const ColdStore& cold, const std::string& old) {
  cold.objects->remove(old);
  removed.insert(old);
}

}  // namespace runnel::broker
