#pragma once

#include <runnel/client_options.h>
#include <runnel/error.h>
#include <runnel/queue_types.h>
#include <runnel/records.h>

#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <vector>

namespace runnel {

namespace queue {
class TakeOutcome;
}  // namespace queue

/// An item on lease. Its views are good for as long as it, or a copy of it, lives.
struct QueueItem {
  /// Its offset in the queue's topic.
  Offset id = 0;
  /// What acks, releases, rejects or extends it, also from another process.
  std::string lease;
  /// 1 the first time.
  std::uint32_t tries = 0;
  std::string_view value;
  std::optional<std::string_view> key;
  HeadersView headers;
  std::shared_ptr<const void> memory;
};

struct TakeOptions {
  /// At most 1,000.
  std::size_t count = 1;
  /// At most 12 hours.
  std::chrono::milliseconds lease = 30s;
  /// How long to wait for a first item.
  std::chrono::milliseconds wait{};
};

/// A take that is under way, and needs no thread. Any thread may call it, and it may outlive its
/// client. Its items become the caller's only with get().
class PendingTake {
 public:
  PendingTake(PendingTake&& other) noexcept = default;
  PendingTake& operator=(PendingTake&& other) noexcept;
  /// Cancels it.
  ~PendingTake();

  /// Whether get() would return at once, after waiting up to `timeout` for that.
  [[nodiscard]] bool wait_for(std::chrono::nanoseconds timeout) const;
  /// Waits, and returns or throws what QueueClient::take() does. It gives the items once.
  std::vector<QueueItem> get();
  /// Ends the take at once, and get() is then empty. Items that it has leased meanwhile go back to
  /// the queue, and have lost no try. After get() it does nothing.
  void cancel();

 private:
  friend class QueueClient;
  explicit PendingTake(std::shared_ptr<queue::TakeOutcome> outcome)
      : outcome_{std::move(outcome)} {}

  std::shared_ptr<queue::TakeOutcome> outcome_;
};

/// Works with a broker's queues. Any thread may call it. A change is durable when its call returns.
class QueueClient {
 public:
  /// Connects to the broker at "HOST:PORT", or throws.
  explicit QueueClient(std::string_view broker = default_broker_address,
                       const ClientOptions& options = {});
  QueueClient(QueueClient&& other) noexcept;
  QueueClient& operator=(QueueClient&& other) noexcept;
  ~QueueClient();

  /// Makes a missing queue, and returns the items' ids. A call has at most 10,000 items and 8 MiB.
  /// It adds all of them or none. If each has a `dedup_id`, it is safe to repeat.
  std::vector<Offset> add(std::string_view queue, std::span<const NewItem> items);
  Offset add(std::string_view queue, const NewItem& item) { return add(queue, {&item, 1}).front(); }

  /// Empty if none is ready in time. Throws unknown_topic if there is no such queue by then.
  /// `stop` ends it as PendingTake::cancel() does.
  std::vector<QueueItem> take(std::string_view queue, const TakeOptions& options = {},
                              const std::stop_token& stop = {});
  /// The same, but it returns at once. `when_ready` runs once get() would not wait, on the I/O
  /// thread or on one that cancels. It must not wait for the client.
  [[nodiscard]] PendingTake begin_take(std::string_view queue, const TakeOptions& options = {},
                                       std::function<void()> when_ready = {});

  // Unless all the leases are current, these change nothing. They throw item_done if all the items
  // are done already, and otherwise `conflict`.
  using Leases = std::vector<std::string>;
  void ack(std::string_view queue, const Leases& leases);
  /// With no `delay`, the queue's back-off applies.
  void release(std::string_view queue, const Leases& leases,
               std::optional<std::chrono::milliseconds> delay = {});
  /// The dead letter keeps `reason`, which has at most 1 KiB.
  void reject(std::string_view queue, const Leases& leases, std::string_view reason = {});
  void extend(std::string_view queue, const Leases& leases, std::chrono::milliseconds lease);
  /// Undoes the take of items that no worker has seen. They are ready at once, and have lost no
  /// try. A lease that is not current is passed over.
  void give_back(std::string_view queue, const Leases& leases);

  /// Makes the queue if it is missing, and gives it these settings.
  QueueInfo create(std::string_view queue, const QueueSettings& settings = {});
  QueueInfo describe(std::string_view queue);
  /// Lists up to `most` items that are not done, and takes none. Those that wait come first, oldest
  /// first, and then the leased and the delayed ones, by when that ends.
  std::vector<ListedItem> items(std::string_view queue, std::optional<ItemState> state = {},
                                std::size_t most = 1000);
  /// Their names, in order.
  std::vector<std::string> list();
  /// Moves the oldest dead letters back into the queue, as new items. Returns how many that were.
  std::uint64_t redrive(std::string_view queue, std::uint64_t most = UINT64_MAX);
  /// Its dead letters stay.
  void remove(std::string_view queue);

  /// Makes the calls that are waiting, and all later ones, throw `closed`. It waits until the
  /// items of cancelled takes are back. Throws timed_out after `timeout`, and is closed all the
  /// same.
  void close(std::chrono::nanoseconds timeout = no_timeout);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace runnel
