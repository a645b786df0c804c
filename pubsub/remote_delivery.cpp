#include <runnel/admin.h>
#include <runnel/consumer.h>
#include <runnel/pubsub/remote.h>

#include <future>

#include "pubsub/marks.h"
#include "pubsub/wait_graph.h"
#include "stream/base/logging.h"
#include "stream/io/event_loop.h"
#include "stream/protocol/store_tie.h"

namespace runnel::pubsub::detail {
namespace {

// How soon an idle thread notices a shutdown or a subscriber.
constexpr auto idle_interval = 20ms;
constexpr auto ack_interval = 100ms;

StreamReader open_reader(Admin& admin, const RemoteOptions& options) {
  admin.create_topic(options.topic, {.partitions = 1});
  return Consumer{options.broker, options.client}.open_topic(
      options.topic, {.group = options.group, .until = Until::never, .ack_mode = AckMode::manual});
}

RemoteOptions with_one_store(RemoteOptions options) {
  options.client = tied_to_one_store(std::move(options.client));
  return options;
}

class Delivery final : public RemoteDelivery {
 public:
  Delivery(RemoteOptions options, std::function<Item(std::string_view)> decode)
      : options_{with_one_store(std::move(options))},
        decode_{std::move(decode)},
        admin_{options_.broker, options_.client},
        reader_{open_reader(admin_, options_)},
        dispatcher_{std::make_shared<Dispatcher>(0, 1, options_.on_error)},
        finished_{std::async(std::launch::async, [this] { run(); })} {}
  Delivery(const Delivery&) = delete;
  Delivery& operator=(const Delivery&) = delete;

  ~Delivery() override {
    try {
      shutdown();
    } catch (...) {
      log(LogLevel::error, "the remote broker of topic {} did not shut down cleanly",
          quote(options_.topic));
    }
    stop_at_ = 0;
    finished_.wait();
  }

  void publish(std::string_view value) override {
    const std::lock_guard lock{link_mutex_};
    if (closed_) throw Error{ErrorCode::closed, "the broker is shut down"};
    if (!link_) link_.emplace(options_, RemoteLink::Side::remote);
    link_->write(value);
  }

  Subscription subscribe(Receiver receiver) override {
    return dispatcher_->subscribe(std::move(receiver));
  }

  void shutdown() override {
    if (!is_finished()) stop_at_the_end();
    await_shutdown(Duration::max());
  }

  bool await_shutdown(Duration timeout) override {
    const Waiting waiting{dispatcher_.get()};
    if (waiting.would_deadlock() ||
        finished_.wait_until(deadline_after(timeout)) != std::future_status::ready) {
      return false;
    }
    if (!reported_.exchange(true)) finished_.get();
    return true;
  }

 private:
  static constexpr Offset never = UINT64_MAX;

  [[nodiscard]] bool is_finished() const {
    return finished_.wait_for(0s) == std::future_status::ready;
  }
  Offset end_offset() { return admin_.describe_topic(options_.topic).partitions[0].end_offset; }

  void stop_at_the_end() {
    const std::lock_guard lock{link_mutex_};
    closed_ = true;
    if (link_) link_->close();
    if (stop_at_ == never) stop_at_ = end_offset();
  }

  void run() {
    try {
      deliver_all();
    } catch (...) {
      refuse_items();
      dispatcher_->dispose();
      throw;
    }
    refuse_items();
    std::exception_ptr failure;
    try {
      dispatcher_->shutdown();
      // Only now, so that the other side's shutdown covers on_shutdown here.
      handled_ = next_;
    } catch (...) {
      failure = std::current_exception();
    }
    ack();
    reader_.close();
    if (failure) std::rethrow_exception(failure);
  }

  void refuse_items() {
    const std::lock_guard lock{link_mutex_};
    closed_ = true;
  }

  void deliver_all() {
    if (!await_subscribers(options_.expected_subscribers)) return;
    while (true) {
      const Records records = reader_.poll(idle_interval);
      for (const RecordView& record : records) {
        if (record.offset >= stop_at_ || !deliver(record)) return;
        if (std::chrono::steady_clock::now() >= next_ack_) ack();
      }
      ack();
      if (at_end_mark_ && stop_at_ == never && next_ == end_offset()) stop_at_the_end();
      if (stop_at_ != never && (next_ >= stop_at_ || (records.empty() && group_is_at(stop_at_))))
        return;
    }
  }

  /// For a reader that has had no record, or stands by for another.
  bool group_is_at(Offset end) {
    for (const GroupPartition& partition : admin_.describe_group(options_.group).partitions) {
      if (partition.topic == options_.topic && partition.end_offset - partition.lag >= end)
        return true;
    }
    return reader_.assignment().empty();
  }

  bool await_subscribers(std::size_t count) {
    for (; dispatcher_->subscribers() < count; std::this_thread::sleep_for(idle_interval)) {
      if (stop_at_ != never) return dispatcher_->subscribers() > 0;
    }
    return true;
  }

  /// Returns whether to go on.
  bool deliver(const RecordView& record) {
    if (record.key != own_item_key) at_end_mark_ = record.key == end_mark_key;
    if (record.key != start_mark_key && record.key != end_mark_key) {
      Item item;
      dispatcher_->guard([&] { item = decode_(record.value); });
      while (item && !dispatcher_->publish(item)) {
        ack();
        if (!await_subscribers(1)) return false;
      }
    }
    next_ = record.offset + 1;
    if (!dispatcher_->has_failed() && !at_end_mark_) handled_ = next_;
    return true;
  }

  void ack() {
    next_ack_ = std::chrono::steady_clock::now() + ack_interval;
    if (handled_ == acked_) return;
    try {
      reader_.ack(RecordView{.topic = options_.topic, .offset = handled_ - 1});
      acked_ = handled_;
    } catch (const Error& error) {
      // The items come again.
      if (error.code() != ErrorCode::evicted) throw;
    }
  }

  const RemoteOptions options_;
  const std::function<Item(std::string_view)> decode_;
  Admin admin_;
  StreamReader reader_;
  const std::shared_ptr<Dispatcher> dispatcher_;

  std::mutex link_mutex_;
  std::optional<RemoteLink> link_;
  bool closed_ = false;
  std::atomic<Offset> stop_at_ = never;
  std::atomic<bool> reported_ = false;

  // The delivering thread's own.
  Offset next_ = 0;
  Offset handled_ = 0;
  Offset acked_ = 0;
  /// Nothing of a proxy's has followed its end mark.
  bool at_end_mark_ = false;
  Instant next_ack_;

  const std::shared_future<void> finished_;
};

}  // namespace

std::unique_ptr<RemoteDelivery> RemoteDelivery::start(
    const RemoteOptions& options, std::function<Item(std::string_view)> decode) {
  return std::make_unique<Delivery>(options, std::move(decode));
}

}  // namespace runnel::pubsub::detail
