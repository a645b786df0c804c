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

class Agenda;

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

  void tick();
  /// Call it right after a commit. Returns whether it needs another round.
  bool run();

 private:
  friend class Agenda;

  const EventLoop& loop_;
  Duration tick_;
  std::function<void(Duration)> wake_in_;
  std::vector<Agenda*> agendas_;
  std::vector<Task> after_sync_;
  Instant wakes_at_ = Instant::min();
};

/// The part of a Chore that does not depend on the type of its keys.
class Agenda {
 public:
  Agenda(const Agenda&) = delete;
  Agenda& operator=(const Agenda&) = delete;

  [[nodiscard]] bool has_due_work() const {
    return !queue_.empty() && queue_.begin()->first <= due_up_to_;
  }
  /// The failure of some key that has not succeeded since.
  [[nodiscard]] MaybeError trouble() const;
  /// Makes each key that has failed due at once.
  void retry_now();

 protected:
  using Id = std::uint64_t;

  Agenda(Scheduler& scheduler, std::function<void(Id)> work, ChoreRules rules);
  ~Agenda() { std::erase(scheduler_.agendas_, this); }

  [[nodiscard]] Instant now() const { return scheduler_.loop_.now(); }
  [[nodiscard]] Instant due_up_to() const { return due_up_to_; }
  void add(Id id, Instant time);
  void remove(Id id);
  void cut_pause_short(Id id);
  void note_failure(Id id, const Error& error);
  void forget_failures(Id id) { failures_.erase(id); }
  [[nodiscard]] const Backoff* backoff_of(Id id) const;

 private:
  friend class Scheduler;
  using Queue = std::multimap<Instant, Id>;

  /// Returns whether any work has run.
  bool run();

  Scheduler& scheduler_;
  std::function<void(Id)> work_;
  ChoreRules rules_;
  Queue queue_;
  std::unordered_map<Id, Queue::iterator> places_;
  std::map<Id, Backoff> failures_;
  Instant due_up_to_ = now();
};

/// The key of a chore that has only one.
enum class OnlyKey : std::uint8_t {};

/// One kind of background work, and when it is due for each key, such as a TopicKey. A key has one
/// time, the earliest that was asked for, and the work uses it up. So the work asks for its own
/// next time. If it throws Error, it runs again after a pause, which only hurry() cuts short.
/// A chore must not be made or destroyed while the scheduler runs.
template <class Key = OnlyKey>
class Chore : public Agenda {
 public:
  Chore(Scheduler& scheduler, std::function<void(Key)> work, ChoreRules rules = {})
      : Agenda{scheduler, [work = std::move(work)](Id id) { work(static_cast<Key>(id)); },
               std::move(rules)} {}

  /// Behind the keys that are due already.
  void at_once(Key key = {}) { add(id_of(key), due_up_to()); }
  /// At the next tick, so that all changes until then share one run. It reads no clock.
  void soon(Key key = {}) { add(id_of(key), due_up_to() + Duration{1}); }
  /// A wait that is over already means soon().
  void in(Duration wait, Key key = {}) {
    add(id_of(key), std::max(now() + wait, due_up_to() + Duration{1}));
  }
  /// At once, even if the key is pausing after a failure.
  void hurry(Key key = {}) {
    cut_pause_short(id_of(key));
    at_once(key);
  }
  /// Forgets the key's time and its failures.
  void cancel(Key key = {}) {
    remove(id_of(key));
    forget_failures(id_of(key));
  }

  void succeed(Key key = {}) { forget_failures(id_of(key)); }
  void fail(const Error& error, Key key = {}) { note_failure(id_of(key), error); }
  /// How many there have been in a row.
  [[nodiscard]] std::uint64_t failures(Key key = {}) const {
    const Backoff* const backoff = backoff_of(id_of(key));
    return backoff == nullptr ? 0 : backoff->count();
  }

 private:
  static Id id_of(Key key) { return static_cast<Id>(key); }
};

}  // namespace runnel::broker
