#pragma once

#include "consumer/engine/position_committer.h"
#include "consumer/engine/read_ahead.h"
#include "consumer/engine/subscription.h"

namespace runnel::consumer {

/// A reader's side on the I/O thread: it keeps subscriptions registered, and batches coming.
/// The application changes a partition under lock(), then calls schedule_advance() with it.
class Fetcher final : public Connection::Observer, public std::enable_shared_from_this<Fetcher> {
 public:
  using Done = std::function<void(Result<>)>;
  enum class Mode : std::uint8_t { read_files, notifications_only };

  enum class Reason : std::uint8_t { name, pattern };

  /// Call it on the loop.
  static std::shared_ptr<Fetcher> start(EventLoop& loop, Connection& connection,
                                        ReaderOptions options, Mode mode);

  // On the loop, without the lock.

  void subscribe(const KnownTopic& topic, From from, const Done& done,
                 Reason reason = Reason::name);
  /// Stores the processed positions, and deregisters from the topics that are `chosen`.
  void unsubscribe(const std::function<bool(const Subscription&)>& chosen, const Done& done);
  /// From now on the stream has no end, since topics may be added.
  void never_end();
  /// Fails the application's next read, or all of them.
  void fail(const Error& error, bool for_good);
  /// Stores all processed positions.
  void store_positions(const Done& done);

  void on_connected() override;
  void on_push(wire::Message& message) override;
  void on_gave_up(const Error& error) override;

  // On any thread.

  [[nodiscard]] std::unique_lock<std::mutex> lock() { return std::unique_lock{mutex_}; }
  EventLoop& loop() { return loop_; }
  /// Their `until` can change, so read that only with the lock or on the loop.
  [[nodiscard]] const ReaderOptions& options() const { return options_; }
  Wakeup& wakeup() { return wakeup_; }

  // On any thread, with the lock.

  void schedule_advance(const std::shared_ptr<PartitionState>& state);
  /// Like schedule_advance(), for a batch that is being handed out or is done with. It wakes the
  /// I/O thread only if something depends on that, because the wake-up delays the application.
  void note_handing_out(const std::shared_ptr<PartitionState>& state, const PendingBatch& pending);
  /// Wakes the I/O thread for what note_handing_out() has put off. Call it when nothing is ready.
  void advance_if_due();
  /// Queues what exclusive writers on this host have committed. Returns whether there was any.
  bool take_from_tails();
  /// Releases the lock until something may have come. Returns false at the deadline.
  bool wait(std::unique_lock<std::mutex>& lock, Instant deadline);
  /// The partitions that may have something for the application, in turn.
  auto& offers() { return changed_.for_application; }

  const PartitionStates& states();
  /// Grows whenever states() may have changed, or a partition is wanted back.
  [[nodiscard]] std::uint64_t assignments() const { return assignments_; }
  Subscription& subscription_of(std::string_view topic);
  [[nodiscard]] const std::map<std::uint32_t, Subscription>& subscriptions() const {
    return subscriptions_;
  }
  /// Partitions that were taken away without a hand-over. The application clears it.
  PartitionStates& lost() { return lost_; }
  /// A failure that has ended the reader, or one of its subscriptions.
  [[nodiscard]] const std::optional<Error>& lasting_failure() const;
  /// Returns a failure that happened in the background, and forgets it.
  std::optional<Error> take_failure();
  /// The broker could not be reached, and nothing has been tried since.
  [[nodiscard]] bool offline() const { return offline_; }

 private:
  Fetcher(EventLoop& loop, Connection& connection, ReaderOptions options);

  template <class... Args>
  std::function<void(Args...)> locked(std::type_identity_t<std::function<void(Args...)>> change);
  void note_new_assignment() {
    states_.reset();
    ++assignments_;
  }
  void schedule_advance();
  void advance();
  void follow_tail(const wire::MandateHolderT& holder);
  void add_partitions(std::uint32_t id, std::size_t count);
  void erase(std::uint32_t id);
  void ask_for_more(const PartitionStates& changed);
  void cancel(std::uint32_t id, const Error& error);

  Subscription* find(std::uint32_t id);

  EventLoop& loop_;
  Connection& connection_;
  ReaderOptions options_;
  std::unique_ptr<ReadAhead> read_ahead_;

  std::mutex mutex_;
  Wakeup wakeup_;
  std::optional<PositionCommitter> positions_;
  bool advance_scheduled_ = false;

  std::map<std::uint32_t, Subscription> subscriptions_;
  /// By subscription.
  std::map<std::uint32_t, std::shared_ptr<TailReader>> tails_;
  std::uint32_t last_subscription_ = 0;
  std::map<std::string, std::uint32_t, std::less<>> by_name_;
  /// The subscriptions that the broker has ended.
  std::set<std::uint32_t> failed_;
  /// All subscriptions' partitions, listed when they are asked for.
  std::optional<PartitionStates> states_;
  std::uint64_t assignments_ = 0;
  ChangedPartitions changed_;
  PartitionStates lost_;
  std::optional<Error> failure_;
  std::optional<Error> lasting_failure_;
  bool offline_ = false;
};

}  // namespace runnel::consumer
