#pragma once

#include <runnel/client_options.h>
#include <runnel/pubsub/codec.h>
#include <runnel/pubsub/dispatcher.h>
#include <runnel/stream_writer.h>

namespace runnel::pubsub {

/// Both ends need the same `topic` and `group`.
struct RemoteOptions {
  std::string broker{default_broker_address};
  /// Made if it is missing. It has one partition, and serves one proxy at a time.
  std::string topic{};
  /// Where the remote side's acks are stored.
  std::string group = "remote-subscribers";
  ClientOptions client{};

  /// For the proxy: how long a shutdown waits for the remote side's ack.
  std::chrono::milliseconds shutdown_timeout = 30s;

  /// For the remote broker: it starts once it has this many subscribers, so that each gets all.
  std::size_t expected_subscribers = 1;
  ErrorHandler on_error{};
};

namespace detail {

/// The writing end of the topic.
class RemoteLink {
 public:
  enum class Side : std::uint8_t { proxy, remote };
  RemoteLink(const RemoteOptions& options, Side side);

  void write(std::string_view value);
  void close() { writer_.close(); }
  /// Marks the end, closes, and waits for the remote side's ack.
  void shut_down();

 private:
  const RemoteOptions options_;
  StreamWriter writer_;
  std::optional<std::string_view> item_key_;
};

/// The reading end, on a thread of its own.
class RemoteDelivery {
 public:
  static std::unique_ptr<RemoteDelivery> start(const RemoteOptions& options,
                                               std::function<Item(std::string_view)> decode);
  virtual ~RemoteDelivery() = default;

  virtual void publish(std::string_view value) = 0;
  virtual Subscription subscribe(Receiver receiver) = 0;
  virtual void shutdown() = 0;
  virtual bool await_shutdown(std::chrono::nanoseconds timeout) = 0;
};

}  // namespace detail

/// Writes each item to a topic, for a RemoteBroker. When its broker shuts down it waits for the
/// remote side's ack, and throws `timed_out` without one. The items stay in the topic then.
template <class T, class ItemCodec = Codec<T>>
class RemoteSubscriberProxy final : public Subscriber<T> {
 public:
  explicit RemoteSubscriberProxy(const RemoteOptions& options)
      : link_{options, detail::RemoteLink::Side::proxy} {}

  void on_event(const T& item) override { link_.write(ItemCodec::encode(item)); }
  void on_shutdown() override { link_.shut_down(); }

 private:
  detail::RemoteLink link_;
};

/// Delivers a topic's items in order, at least once, from where its group left off. It acks an item
/// after every on_event has returned, and acks nothing from the first failure on. While it has no
/// subscriber, items wait in the topic.
template <class T, class ItemCodec = Codec<T>>
class RemoteBroker final : public Broker<T> {
 public:
  explicit RemoteBroker(const RemoteOptions& options)
      : delivery_{detail::RemoteDelivery::start(options, [](std::string_view bytes) {
          return std::make_shared<const T>(ItemCodec::decode(bytes));
        })} {}

  /// Adds the item to the topic, behind the others.
  void publish(T item) override { delivery_->publish(ItemCodec::encode(item)); }
  using Broker<T>::subscribe;
  Subscription subscribe(std::shared_ptr<Subscriber<T>> subscriber) override {
    return delivery_->subscribe(detail::receiver_of(subscriber));
  }
  /// Delivers all that the topic holds now.
  void shutdown() override { delivery_->shutdown(); }

  /// Waits until the proxy's broker has shut down, which shuts down this one, and throws as
  /// shutdown() does. Returns false if that takes longer than `timeout`.
  bool await_shutdown(std::chrono::nanoseconds timeout = std::chrono::nanoseconds::max()) {
    return delivery_->await_shutdown(timeout);
  }

 private:
  const std::unique_ptr<detail::RemoteDelivery> delivery_;
};

}  // namespace runnel::pubsub
