#pragma once

#include "queue/intake.h"
#include "queue/queue_journal.h"

namespace runnel::queue {

struct TakenItem {
  Delivery delivery;
  StoredItem content;
};

struct AddedItems {
  std::vector<Offset> ids;
  /// How many items are ready now.
  std::uint64_t ready = 0;
};

struct Taking {
  std::size_t count = 1;
  std::chrono::milliseconds lease{};
  /// Until when it waits for a first item.
  Instant deadline;
};

/// Gets an item's value and the count of those left, and returns whether the item is done.
using Recipient = std::function<Async<bool>(std::string_view value, std::uint64_t left)>;

/// A queue on top of a topic. Calls that overlap share commits, and their changes are durable when
/// they return. On a full disk only the floor is, and the rest waits in memory, so that the queue
/// can be emptied. Once it is not open, it must be closed and opened anew.
class WorkQueue {
 public:
  static Async<std::shared_ptr<WorkQueue>> open(async::Clients& clients, const QueueTopics& topics);
  WorkQueue(async::Clients& clients, const QueueTopics& topics, std::shared_ptr<QueueItems> items);

  Async<AddedItems> add(std::span<const NewItem> items);
  /// It stops early once `caller` is cancelled.
  Async<std::uint64_t> redrive(std::uint64_t most, const async::Waiter& caller);
  /// Gives up, with no items, once `waiter` is cancelled. Throws limit_exceeded if too many are
  /// out.
  Async<std::vector<TakenItem>> take(Taking options, async::Waiter& waiter);
  // These change nothing, and throw conflict or item_done, unless all the leases are current.
  // Only giving back passes over those that are not.
  Async<> settle(std::span<const Lease> leases, const QueueState::Settlement& settlement);
  Async<> extend(std::span<const Lease> leases, Duration lease);
  /// Gives the oldest item to `recipient`. Returns false if there is none. A failure after that
  /// is only logged.
  Async<bool> hand_over(const Recipient& recipient);
  /// It first changes the settings that are given.
  Async<QueueInfo> describe(QueueSettings settings);

  /// Ends leases that run out, notices what others do to the topic, and frees what is done. It
  /// returns when the queue has failed, is closing, or has long been idle.
  Async<> watch();
  [[nodiscard]] const KnownTopic& topic() const { return items_->topic(); }
  [[nodiscard]] bool is_open() const { return !closing_ && !closed_; }
  /// Makes other calls throw `closed`.
  Async<> close();

 private:
  using NextItem = std::function<std::optional<Delivery>(Offset before)>;

  void enter();
  void check_not_closed() const;
  void shut();
  void refuse_if_at_limit() const;
  Async<> check_current(std::span<const Lease> leases);
  void raise_end(Offset end);
  Intake::Events intake_events();
  Async<std::vector<Offset>> add_plain(std::span<const NewItem> items);
  /// The queue is shut if the failure leaves its state in doubt.
  void note_failure_to_add(const Error& error);
  void wake_taker();
  [[nodiscard]] bool is_idle() const;
  Async<> look_at_topic();
  Async<> do_chores();
  Async<> read_items(std::vector<TakenItem>& items, const NextItem& next);
  Async<std::vector<TakenItem>> hold_ready(std::size_t count);
  Async<> persist();
  Async<> store_changes();
  Async<bool> commit_record();

  async::Clients& clients_;
  const QueueTopics topics_;
  std::shared_ptr<QueueItems> items_;
  ItemReader reader_;
  Intake intake_;
  std::shared_ptr<async::TopicTail> tail_;
  /// Only the call whose commit is under way uses it.
  QueueJournal journal_;
  QueueState state_;
  JournalCodec codec_;
  /// Items before it may be handed out. It lags `known_end_` while their delays may be unknown.
  Offset end_ = 0;
  Offset known_end_ = 0;
  bool intake_is_committing_ = false;
  std::size_t delayed_on_their_way_ = 0;

  async::Mutex reading_;
  async::WaitList takers_;
  async::Waiter watcher_;
  Instant last_use_ = std::chrono::steady_clock::now();

  /// The disk had no room for the journal's last record.
  bool journal_behind_ = false;
  bool floor_is_due_ = false;
  std::uint64_t commits_begun_ = 0;
  std::uint64_t commits_ended_ = 0;
  std::optional<std::pair<std::uint64_t, Error>> failed_commit_;
  /// Notified when a commit or a hand-over ends.
  async::WaitList stored_;
  std::size_t handing_over_ = 0;
  bool closing_ = false;
  bool closed_ = false;
};

}  // namespace runnel::queue
