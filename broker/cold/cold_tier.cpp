#include "broker/cold/cold_tier.h"

namespace runnel::broker {
namespace {

constexpr std::int64_t ticks_between_probes = 5;
constexpr Duration slow_answer = 3s;

}  // namespace

std::optional<Error> ColdTier::trouble() const {
  if (probe_failure_) return probe_failure_;
  if (const auto read = cold_.failed_read()) return read->error;
  if (cold_.is_slow() || (is_probing_ && ticks_ * context_.config.tick() >= slow_answer))
    return cold_.slowness();
  if (mover_.trouble()) return mover_.trouble();
  if (janitor_.trouble()) return janitor_.trouble();
  return collector_.cold_trouble() ? collector_.cold_trouble() : claims_.trouble();
}

bool ColdTier::awaits_uploads(const Topic& topic) {
  if (mover_.is_moving(topic)) return true;
  const std::optional<SegmentId> next = mover_.next_to_move(topic);
  if (!next) return false;
  std::optional<Error> obstacle = probe_failure_ ? probe_failure_ : mover_.obstacle_to(*next);
  if (!obstacle && objects_.has_leftovers(*next)) obstacle = obstacle_to_deletions();
  if (obstacle) throw Error{*obstacle};
  return true;
}

std::optional<Error> ColdTier::obstacle_to_deletions() const {
  return claims_.trouble() ? claims_.trouble() : janitor_.trouble();
}

bool ColdTier::awaits_deletions(const Topic& topic) const {
  if (!objects_.awaits_deletions(topic.key)) return false;
  if (const std::optional<Error> obstacle =
          probe_failure_ ? probe_failure_ : obstacle_to_deletions())
    throw Error{*obstacle};
  return true;
}

wire::ColdStatsT ColdTier::stats() const {
  const std::optional<Error> failure = trouble();
  return {.location = cold_.settings.location,
          .trouble = failure ? failure->what() : "",
          .objects = cold_.index.size(),
          .uploaded_bytes = cold_.uploaded_bytes,
          .fetches = cold_.fetches,
          .fetched_bytes = cold_.fetched_bytes,
          .cached_bytes = cold_.cached_bytes};
}

void ColdTier::tick() {
  mover_.tick();
  claims_.tick();
  if (const bool is_slow = cold_.is_slow(); std::exchange(was_slow_, is_slow) != is_slow && is_slow)
    log(LogLevel::warning, "{}", cold_.slowness().what());
  if (++ticks_ >= ticks_between_probes && !is_probing_) probe();
}

// A probe asks for what a reader could not get, or else for the store's claim, or else for an
// object that does not exist. The last shows whether the cold store tells a missing object from a
// refusal.
void ColdTier::probe() {
  is_probing_ = true;
  ticks_ = 0;
  const auto failed = cold_.failed_read();
  std::string key = failed ? failed->key : claims_.key();
  if (key.empty()) key = "probe";
  const auto ask = [store = cold_.objects.get(), key] {
    std::array<char, 1> byte{};
    store->get(key, 0, byte);
  };
  const auto done = [this, key, had_failed = failed.has_value()](const Result<>& answer) {
    probed(key, error_of(answer), had_failed);
  };
  cold_.offload(context_.loop, ObjectStore::Lane::chores, ask, context_.rounds.in_round(done));
}

void ColdTier::probed(const std::string& key, std::optional<Error> failure, bool had_failed) {
  is_probing_ = false;
  if (failure && failure->code() == ErrorCode::damaged) {
    claims_.found_missing(key);
    failure.reset();
  }
  if (failure && !had_failed) claims_.lost_contact();
  if (failure && !probe_failure_) log(LogLevel::error, "{}", failure->what());
  if (!failure && had_failed) cold_.forget_failed_read();
  if (!failure && probe_failure_) {
    log(LogLevel::info, "the cold store answers again");
    mover_.retry_now();
    claims_.retry_now();
    janitor_.retry_now();
  }
  probe_failure_ = std::move(failure);
}

}  // namespace runnel::broker
