#pragma once

#include <atomic>
#include <condition_variable>

#include "consumer/positions.h"
#include "consumer/read_ahead.h"
#include "consumer/subscription.h"
#include "stream/descriptor.h"

namespace runnel::consumer {

/// A reader's side on the I/O thread: it keeps subscriptions registered and their lanes full, and
/// stores positions. The application changes a lane under lock(), then calls poke() with it.
class Feed final : public Connection::Observer, public std::enable_shared_from_this<Feed> {
 public:
  using Done = std::function<void(Result<std::monostate>)>;
  enum class Mode : std::uint8_t { read_files, notifications_only };

  enum class Reason : std::uint8_t { name, pattern };

  /// Call it on the loop.
  static std::shared_ptr<Feed> start(EventLoop& loop, Connection& connection, ReaderOptions options,
                                     Mode mode);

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
  /// Their `until` needs the lock, or the loop.
  [[nodiscard]] const ReaderOptions& options() const { return options_; }
  /// Whether an application that is walking through a batch should come back before its end.
  [[nodiscard]] bool wants_attention() const { return attention_.load(std::memory_order_relaxed); }

  // On any thread, with the lock.

  void poke(const std::shared_ptr<Lane>& lane);
  /// The lanes that may have something for the application, in turn.
  auto& offers() { return changed_lanes_.for_application; }
  void attended() { attention_.store(false, std::memory_order_relaxed); }
  /// Waits until something may have changed. Returns false at the deadline.
  bool wait(std::unique_lock<std::mutex>& lock, Instant deadline);
  /// Wakes the application.
  void signal();
  /// Readable from a change until quiet() is called.
  int descriptor();
  void quiet();

  const Lanes& lanes();
  Subscription& subscription_of(std::string_view topic);
  [[nodiscard]] const std::map<std::uint32_t, Subscription>& subscriptions() const {
    return subscriptions_;
  }
  /// Lanes that were taken away without a hand-over. The application clears it.
  Lanes& lost() { return lost_; }
  /// Of the reader, or of a subscription that it still has.
  [[nodiscard]] const Status& lasting_failure() const;
  /// A failure in the background, once.
  Status take_failure();
  /// The broker could not be reached, and nothing has been tried since.
  [[nodiscard]] bool offline() const { return offline_; }

 private:
  Feed(EventLoop& loop, Connection& connection, ReaderOptions options);

  template <class... Args>
  std::function<void(Args...)> locked(std::type_identity_t<std::function<void(Args...)>> change);
  void poke();
  void advance();
  void signal_descriptor();
  void erase(std::uint32_t id);
  void ask_for_more(const Lanes& changed);
  void release_revoked(const Lanes& changed);
  void start_ack_timer(const Lanes& changed);
  void on_ack_timer();
  [[nodiscard]] std::vector<LaneMove> unstored_positions();
  void send_moves(std::vector<LaneMove> moves, const Done& done);
  void report(const Result<std::monostate>& result);
  void cancel(std::uint32_t id, const Error& error);

  Subscription* find(std::uint32_t id);

  EventLoop& loop_;
  Connection& connection_;
  ReaderOptions options_;
  std::unique_ptr<ReadAhead> read_ahead_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<bool> attention_ = false;
  Descriptor event_;
  bool signalled_ = false;
  bool poked_ = false;

  std::map<std::uint32_t, Subscription> subscriptions_;
  std::uint32_t last_subscription_ = 0;
  std::map<std::string, std::uint32_t, std::less<>> by_name_;
  /// Those that the broker has ended.
  std::set<std::uint32_t> failed_;
  /// All subscriptions' lanes, listed when they are asked for.
  std::optional<Lanes> lanes_;
  ChangedLanes changed_lanes_;
  Lanes lost_;
  Status failure_;
  Status lasting_failure_;
  bool offline_ = false;
  bool ack_timer_running_ = false;
  std::size_t moves_under_way_ = 0;
};

}  // namespace runnel::consumer
