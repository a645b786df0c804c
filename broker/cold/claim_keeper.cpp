#include "broker/cold/claim_keeper.h"

#include "stream/base/random.h"

namespace runnel::broker {
namespace {

constexpr std::int64_t least_ticks_between_turns = 3;
constexpr std::int64_t most_ticks_between_turns = 60;
// How long a broker may take to replace a claim that was removed. A probe finds it gone within five
// ticks, and the rest is for the requests.
constexpr std::int64_t ticks_to_answer = 12;
constexpr Duration least_answer_time = 2s;

}  // namespace

ClaimKeeper::ClaimKeeper(Context& context, ColdObjects& objects, Task on_cleared)
    : context_{context},
      objects_{objects},
      on_cleared_{std::move(on_cleared)},
      turns_{context.scheduler,
             [this](OnlyKey) { begin_turn(); },
             {.ends_later = true,

              .may_run = [this] { return !turn_; }}} {
  // The broker may open its store many times, and must not drop the claims that were made since.
  const bool adopts_now = cold_.settings.adopts && !cold_.has_adopted;
  if (adopts_now) table_.save_adopting(true);
  adopts_ = table_.is_adopting();
  const Instant settled = context_.loop.now() + context_.thresholds.late_request_time;
  for (StoredClaim& claim : table_.all()) {
    if (adopts_now) {
      claim.owner = cold_.settings.owner;
      table_.save(claim);
    }
    if (claim.owner == cold_.settings.owner) wait_ = std::max<Duration>(wait_, claim.answer_time);
    known_[claim.key()] = {claim, settled, true};
  }
  take_released();
  has_news_ = adopts_ || !known_.empty() || !objects_.needed().empty() || !waiting_.empty();
  if (has_news_) turns_.at_once();
}

Duration ClaimKeeper::answer_time() const {
  return std::max(least_answer_time, ticks_to_answer * context_.config.tick());
}

void ClaimKeeper::take_released() {
  for (; !objects_.released.empty(); objects_.released.pop_front())
    waiting_.push_back({objects_.released.front()});
}

std::optional<StoredObject> ClaimKeeper::next_to_delete() {
  if (cleared_.empty()) return std::nullopt;
  if (context_.loop.now() > cleared_until_) {
    for (; !cleared_.empty(); cleared_.pop_front())
      waiting_.push_back({cleared_.front(), Instant{}});
    turns_.at_once();
    return std::nullopt;
  }
  const StoredObject first = cleared_.front();
  cleared_.pop_front();
  return first;
}

void ClaimKeeper::hurry(TopicKey topic) {
  take_released();
  for (Waiting& waiting : waiting_) {
    if (waiting.object.topic_key != topic || waiting.is_shared) continue;
    waiting.due = Instant{};
    if (is_due(waiting)) turns_.at_once();
  }
}

void ClaimKeeper::found_missing(const std::string& key) {
  if (key.empty() || key != key_ || turn_) return;
  rare_path<"cold: a claim is found gone">();
  has_news_ = looks_for_copies_ = true;
  turns_.at_once();
}

void ClaimKeeper::lost_contact() { answered_by_.reset(); }

bool ClaimKeeper::is_due(const Waiting& waiting) const {
  return waiting.due && answered_by_ &&
         std::max(*waiting.due, *answered_by_) <= context_.loop.now();
}

bool ClaimKeeper::is_turn_wanted() const {
  if (ticks_ < least_ticks_between_turns) return false;
  if (has_news_) return true;
  const auto is_own = [this](const auto& entry) {
    return entry.second.claim.owner == cold_.settings.owner;
  };
  if (ticks_ >= most_ticks_between_turns)
    return !waiting_.empty() || std::ranges::any_of(known_, is_own);
  return std::ranges::any_of(waiting_, [this](const Waiting& waiting) {
    return !waiting.is_shared && (!waiting.due || !answered_by_ || is_due(waiting));
  });
}

void ClaimKeeper::tick() {
  ++ticks_;
  take_released();
  has_news_ = objects_.take_news() || has_news_;
  if (!turn_ && is_turn_wanted()) turns_.at_once();
}

void ClaimKeeper::begin_turn() {
  // If the turn is still wanted, the next tick asks for it again.
  if (context_.is_read_only()) return;
  prepare();
  // A claim that is in the bucket and not in the catalog would pass for that of a copy.
  context_.scheduler.after_sync([this] {
    cold_.offload(
        context_.loop, ObjectStore::Lane::chores,
        [exchange = turn_.value().exchange, &cold = cold_] { exchange->run(cold); },
        context_.rounds.in_round(std::bind_front(&ClaimKeeper::finish, this)));
  });
}

void ClaimKeeper::prepare() {
  take_released();
  ticks_ = 0;
  has_news_ = false;
  std::ignore = objects_.take_news();
  Turn& turn = turn_.emplace(Turn{.began = context_.loop.now()});
  ClaimExchange& exchange = *turn.exchange;
  exchange.needed.assign(objects_.needed().begin(), objects_.needed().end());
  for (const Waiting& waiting : std::exchange(waiting_, {})) {
    if (is_due(waiting)) {
      exchange.sought.push_back(waiting.object.id);
      turn.due.push_back(waiting);
      continue;
    }
    // The object stays in this store's claim for now. This store may be a snapshot that has removed
    // its original's claim, and the original has not answered yet.
    if (!waiting.is_shared) exchange.needed.push_back(waiting.object.id);
    (waiting.due ? waiting_ : turn.fresh).push_back(waiting);
  }
  exchange.adopts = adopts_;
  if (adopts_ || looks_for_copies_)
    exchange.sought.insert(exchange.sought.end(), exchange.needed.begin(), exchange.needed.end());
  // A claim with another owner protects the data directory that this one was copied from.
  for (const auto& [key, known] : known_)
    exchange.known[key] = known.claim.owner == cold_.settings.owner;
  if (!exchange.needed.empty()) add_claim(exchange);
}

void ClaimKeeper::add_claim(ClaimExchange& exchange) {
  const StoredClaim claim{known_.empty() ? 1 : known_.rbegin()->second.claim.number + 1,
                          random_id(), cold_.settings.owner,
                          std::chrono::ceil<std::chrono::milliseconds>(answer_time())};
  table_.save(claim);
  exchange.key = claim.key();
  known_[exchange.key] = {claim, Instant::max()};
}

void ClaimKeeper::finish(const Result<>& result) {
  Turn turn = std::move(turn_.value());
  turn_.reset();
  const Instant now = context_.loop.now();
  if (const std::string& key = turn.exchange->key; !key.empty())
    known_.at(key).settled = now + context_.thresholds.late_request_time;
  if (!result) {
    turns_.fail(result.error());
    if (result.error().code() == ErrorCode::damaged) damaged_claim_ = result.error();
    lost_contact();
    has_news_ = true;
    for (const std::vector<Waiting>* taken : {&turn.fresh, &turn.due})
      waiting_.insert(waiting_.end(), taken->begin(), taken->end());
    return;
  }
  turns_.succeed();
  settle_claims(turn);
  settle_objects(turn);
  if (!turn.exchange->sought.empty() || waiting_.empty()) damaged_claim_.reset();
  looks_for_copies_ = false;
  if (const std::size_t count = turn.exchange->shared.size();
      count > 0 && !std::exchange(has_named_copies_, true)) {
    log(LogLevel::warning,
        "a copy of this store needs {} of its objects in {}, and they stay for as long as it does. "
        "If that copy is gone for good, start once with --adopt-cold-store",
        count, cold_.settings.location);
  }
}

void ClaimKeeper::settle_claims(const Turn& turn) {
  key_ = turn.exchange->key;
  const auto may_be_missed = [this](const std::string& key) {
    const auto known = known_.find(key);
    return known == known_.end() || known->second.is_inherited;
  };
  if (!answered_by_ || std::ranges::any_of(turn.exchange->removed, may_be_missed))
    answered_by_ = context_.loop.now() + wait_;
  std::erase_if(known_, [&](const auto& entry) {
    const Known& known = entry.second;
    if (known.claim.owner != cold_.settings.owner || known.settled > turn.began) return false;
    table_.forget(known.claim);
    return true;
  });
  if (!std::exchange(adopts_, false)) return;
  table_.save_adopting(false);
  cold_.has_adopted = true;
}

void ClaimKeeper::settle_objects(Turn& turn) {
  const Instant now = context_.loop.now();
  for (const Waiting& waiting : turn.fresh) waiting_.push_back({waiting.object, now + wait_});
  // Objects that an earlier turn has cleared were not sought in this one, so their time is not
  // extended.
  if (cleared_.empty()) cleared_until_ = now + wait_;
  for (Waiting& waiting : turn.due) {
    waiting.is_shared = turn.exchange->shared.contains(waiting.object.id);
    if (waiting.is_shared) {
      rare_path<"cold: an object stays for a copy">();
      objects_.stop_awaiting(waiting.object);
    }
    if (waiting.is_shared || !is_due(waiting)) {
      waiting_.push_back(waiting);
    } else {
      cleared_.push_back(waiting.object);
      on_cleared_();
    }
  }
}

void ClaimKeeper::close() {
  if (objects_.needed().empty() || context_.is_read_only()) return;
  if (turn_) {
    for (const std::vector<Waiting>* taken : {&turn_->fresh, &turn_->due})
      waiting_.insert(waiting_.end(), taken->begin(), taken->end());
  }
  prepare();
  context_.catalog.commit();
  ClaimExchange& exchange = *turn_.value().exchange;
  exchange.sought.clear();
  Result<> renewed;
  cold_.objects->run_last([&] { renewed = attempt([&] { exchange.run(cold_); }); });
  if (!renewed)
    log(LogLevel::warning, "the store's claim is not renewed: {}", renewed.error().what());
}

}  // namespace runnel::broker
