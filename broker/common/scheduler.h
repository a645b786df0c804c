#pragma once

#include <map>
#include <unordered_map>

#include "broker/common/backoff.h"

// The broker's background work. All of it is for the broker's own thread.
namespace runnel::broker {

struct ChoreRules {
  /// For how many keys the work may run in one round. This bounds how long it delays commits.
  std::size_t per_round = 1;
  /// Whether the work runs right at its time. Otherwise it waits for the tick after that, which
  /// lets many keys share a round.
  bool is_punctual = false;
  /// Whether the work only starts something, and the owner later calls succeed() or fail().
  /// Otherwise work that returns has succeeded.
  bool ends_later = false;
  /// The bounds of the pause after a failure. Zero stands for 1 tick, and for 32.
  Duration first_pause{};
  Duration longest_pause{};
  /// Work that is due waits while this is false. It is asked in each round meanwhile.
  std::function<bool()> may_run{};
};

/// Runs the chores that are due at the end of each round. A round costs it nothing for keys that
/// are not due.
class Scheduler {
 public:
  /// `wake_in` must start a round after that time.
  Scheduler(const EventLoop& loop, Duration tick, std::function<void(Duration)> wake_in)
      : loop_{loop}, tick_{tick}, wake_in_{std::move(wake_in)} {}

  /// Runs `task` once the catalog's writes so far are committed, and synced if they ask for that.
  /// Whatever a crash could not undo, such as making or deleting a file, goes through here, since
  /// a chore may see writes of its round that are not committed yet.
  void after_sync(Task task) { after_sync_.push_back(std::move(task)); }

  void tick() { last_tick_ = loop_.now(); }
  /// Call it right after a commit. Returns whether it needs another round.
  bool run() {
    bool has_worked = !after_sync_.empty();
    for (const Task& task : std::exchange(after_sync_, {})) task();
    for (const auto& run_chore : chores_) has_worked = run_chore() || has_worked;
    return has_worked;
  }

 private:
  template <class Key>
  friend class Chore;

  /// A timer cannot be cancelled, so a distant time is left to the round of a later tick.
  void wake_at(Instant time, Instant now) {
    if (time >= now + 2 * tick_ || (now < wakes_at_ && wakes_at_ <= time)) return;
    wakes_at_ = time;
    wake_in_(time - now);
  }

  const EventLoop& loop_;
  Duration tick_;
  std::function<void(Duration)> wake_in_;
  std::vector<std::function<bool()>> chores_;
  std::vector<Task> after_sync_;
  Instant last_tick_ = loop_.now();
  Instant wakes_at_ = Instant::min();
};

/// The key of a chore that has only one.
enum class OnlyKey : std::uint8_t {};

/// One kind of background work, and when it is due for each key, such as a TopicKey. A key has one
/// time, the earliest that was asked for, and the work uses it up. So the work asks for its own
/// next time. If it throws Error, it runs again after a pause, which only hurry() cuts short.
/// A chore is made before the scheduler runs, and lives for as long as it does.
template <class Key = OnlyKey>
class Chore {
 public:
  Chore(Scheduler& scheduler, std::function<void(Key)> work, ChoreRules rules = {})
      : scheduler_{scheduler}, work_{std::move(work)}, rules_{std::move(rules)} {
    if (rules_.first_pause == Duration{}) rules_.first_pause = scheduler_.tick_;
    if (rules_.longest_pause == Duration{}) rules_.longest_pause = 32 * scheduler_.tick_;
    scheduler_.chores_.emplace_back([this] { return run(); });
  }
  Chore(const Chore&) = delete;
  Chore& operator=(const Chore&) = delete;

  /// Behind the keys that are due already.
  void at_once(Key key = {}) { add(key, due_up_to()); }
  /// At the next tick, so that all changes until then share one run. It reads no clock.
  void soon(Key key = {}) { add(key, due_up_to() + Duration{1}); }
  /// A wait that is over already means soon().
  void in(Duration wait, Key key = {}) {
    add(key, std::max(now() + wait, due_up_to() + Duration{1}));
  }
  /// At once, even if the key is pausing after a failure.
  void hurry(Key key = {}) {
    if (const auto failed = failures_.find(key); failed != failures_.end())
      failed->second.cut_short();
    at_once(key);
  }
  /// Hurries each key that has failed.
  void retry_now() {
    for (const auto& [key, backoff] : failures_) hurry(key);
  }
  /// Forgets the key's time and its failures.
  void cancel(Key key = {}) {
    remove(key);
    succeed(key);
  }
  [[nodiscard]] bool has_due_work() const {
    return !queue_.empty() && queue_.begin()->first <= due_up_to();
  }

  void succeed(Key key = {}) { failures_.erase(key); }
  void fail(const Error& error, Key key = {}) {
    failures_.try_emplace(key, rules_.first_pause, rules_.longest_pause)
        .first->second.fail(error, now());
    remove(key);
    at_once(key);
  }
  /// How many there have been in a row.
  [[nodiscard]] std::uint64_t failures(Key key = {}) const {
    return failures_.contains(key) ? failures_.at(key).count() : 0;
  }
  /// The keys that have failed, and have not succeeded since.
  [[nodiscard]] const std::map<Key, Backoff>& failing() const { return failures_; }
  [[nodiscard]] std::optional<Error> trouble() const {
    return failures_.empty() ? std::nullopt : failures_.begin()->second.failure();
  }

 private:
  using Queue = std::multimap<Instant, Key>;

  [[nodiscard]] Instant now() const { return scheduler_.loop_.now(); }
  [[nodiscard]] Instant due_up_to() const {
    return std::max(scheduler_.last_tick_, last_punctual_run_);
  }

  void add(Key key, Instant time) {
    if (const auto failed = failures_.find(key); failed != failures_.end())
      time = std::max(time, failed->second.until());
    const auto [place, is_new] = places_.try_emplace(key);
    if (!is_new && place->second->first <= time) return;
    if (!is_new) queue_.erase(place->second);
    place->second = queue_.emplace(time, key);
  }
  void remove(Key key) {
    if (const auto place = places_.extract(key)) queue_.erase(place.mapped());
  }

  /// Returns whether any work has run.
  bool run() {
    if (rules_.is_punctual && !queue_.empty()) {
      last_punctual_run_ = now();
      if (!has_due_work()) scheduler_.wake_at(queue_.begin()->first, last_punctual_run_);
    }
    std::size_t count = 0;
    while (count < rules_.per_round && has_due_work() && (!rules_.may_run || rules_.may_run())) {
      ++count;
      const Key key = queue_.begin()->second;
      remove(key);
      try {
        work_(key);
        if (!rules_.ends_later) succeed(key);
      } catch (const Error& error) {
        fail(error, key);
      }
      // Work that asks to go on at once has had as much as one round can spare.
      if (places_.contains(key) && places_.at(key)->first <= due_up_to()) break;
    }
    return count > 0;
  }

  Scheduler& scheduler_;
  std::function<void(Key)> work_;
  ChoreRules rules_;
  Queue queue_;
  std::unordered_map<Key, typename Queue::iterator> places_;
  std::map<Key, Backoff> failures_;
  Instant last_punctual_run_ = Instant::min();
};

}  // namespace runnel::broker
