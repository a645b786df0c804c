#include <runnel/queues.h>

#include "queue/queues.h"
#include "queue/take_outcome.h"
#include "stream/base/logging.h"
#include "stream/client.h"

namespace runnel {
namespace {

using queue::Queues;
using wire::Verdict;

Error client_closed() { return {ErrorCode::closed, "the queue client is closed"}; }

/// With memory of its own, which any thread may free at any time.
QueueItem copy_of(const queue::TakenItem& item) {
  const char* const record = item.content.record;
  const auto bytes = std::make_shared<std::vector<char>>(record, format::next_record(record));
  const format::StoredRecord fields = format::decode_record(bytes->data());
  return {item.lease.item(),
          queue::format_lease(item.lease),
          item.lease.tries(),
          fields.value,
          fields.key,
          HeadersView{fields.packed_headers},
          bytes};
}

template <class T>
Async<> keep(Async<T> call, T& result) {
  result = co_await std::move(call);
}

}  // namespace

class QueueClient::Impl {
 public:
  Impl(std::string_view broker, const ClientOptions& options) : client_{broker, options} {}
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() {
    close_or_log("a queue client", [this] { close(no_timeout); });
    client_.loop().stop();
  }

  Queues& queues() { return queues_; }
  async::Admin& admin() { return clients_.admin; }

  /// Runs the call on the loop, and waits for it.
  void run(Async<> call) { async::run_and_wait(client_.loop(), unless_closed(std::move(call))); }
  template <class T>
  T run(Async<T> call) {
    T result{};
    run(keep(std::move(call), result));
    return result;
  }

  void settle(wire::SettleItemsT request, std::string_view queue, const Leases& leases) {
    request.queue = queue;
    std::ranges::transform(leases, std::back_inserter(request.leases), queue::parse_lease);
    run(Queues::settle(admin(), std::move(request)));
  }

  std::shared_ptr<queue::TakeOutcome> begin_take(std::string_view queue, const TakeOptions& options,
                                                 Task when_ready) {
    const auto take = std::make_shared<Take>();
    take->queue = queue;
    take->options = {
        options.count, options.lease,
        deadline_after(std::min<std::chrono::milliseconds>(options.wait, std::chrono::years{100}))};
    const auto decided = [this, take](bool is_collected) {
      client_.loop().post([take, is_collected] {
        take->is_collected = is_collected;
        take->waiter.cancel();
      });
    };
    const auto outcome = std::make_shared<queue::TakeOutcome>(std::move(when_ready), decided);
    client_.loop().post([this, take, outcome] { takes_.spawn(serve(take, outcome)); });
    return outcome;
  }

  void close(std::chrono::nanoseconds timeout) {
    const auto finish = [this](const auto& done) {
      if (std::exchange(closed_, true)) return done({});
      for (queue::TakeOutcome* const outcome : undecided_)
        outcome->abandon(tl::unexpected{client_closed()});
      closing_.spawn(wind_down(), [done](const std::exception_ptr&) { done({}); });
    };
    const Result<> finished =
        attempt([&] { client_.loop().await<void>(finish, deadline_after(timeout)); });
    client_.loop().run([this] { client_.connection().hang_up(client_closed()); });
    if (!finished) throw Error{finished.error()};
  }

 private:
  struct Take {
    std::string queue;
    queue::Taking options;
    /// It is cancelled once the caller has collected the outcome or abandoned it.
    async::Waiter waiter;
    bool is_collected = false;
  };

  Async<> unless_closed(Async<> call) const {
    if (closed_) throw client_closed();
    co_await std::move(call);
  }

  Async<> serve(std::shared_ptr<Take> take, std::shared_ptr<queue::TakeOutcome> outcome) {
    if (closed_) outcome->abandon(tl::unexpected{client_closed()});
    if (closed_ || take->waiter.cancelled()) co_return;
    undecided_.insert(outcome.get());
    std::vector<wire::QueueLease> leases;
    try {
      const queue::Taken taken =
          co_await queues_.take(admin(), take->queue, take->options, take->waiter);
      leases = taken.leases();
      std::vector<QueueItem> items;
      std::ranges::transform(taken.items, std::back_inserter(items), copy_of);
      outcome->offer(std::move(items));
    } catch (const Error& error) {
      outcome->offer(tl::unexpected{error});
    } catch (const std::exception& error) {
      outcome->offer(tl::unexpected{Error{ErrorCode::internal, error.what()}});
    }
    while (!take->waiter.cancelled()) co_await take->waiter.sleep_until(Instant::max());
    undecided_.erase(outcome.get());
    if (!take->is_collected) co_await queues_.give_back(take->queue, std::move(leases));
  }

  Async<> wind_down() {
    co_await takes_.join();
    // Its writers' segments are whole as they are, so a broker that is away is not waited for.
    if (client_.connection().connected()) co_await clients_.close();
  }

  Client client_;
  async::Clients clients_{client_.connection()};
  Queues queues_{clients_};
  std::set<queue::TakeOutcome*> undecided_;
  async::TaskGroup takes_{client_.loop()};
  async::TaskGroup closing_{client_.loop()};
  bool closed_ = false;
};

PendingTake& PendingTake::operator=(PendingTake&& other) noexcept {
  const PendingTake replaced{std::exchange(outcome_, std::move(other.outcome_))};
  return *this;
}

PendingTake::~PendingTake() {
  if (outcome_) close_or_log("a take", [this] { cancel(); });
}

bool PendingTake::wait_for(std::chrono::nanoseconds timeout) const {
  return outcome_->wait_until(deadline_after(timeout));
}

std::vector<QueueItem> PendingTake::get() { return outcome_->collect(); }

void PendingTake::cancel() { outcome_->abandon(std::vector<QueueItem>{}); }

QueueClient::QueueClient(std::string_view broker, const ClientOptions& options)
    : impl_{std::make_unique<Impl>(broker, options)} {}
QueueClient::QueueClient(QueueClient&& other) noexcept = default;
QueueClient& QueueClient::operator=(QueueClient&& other) noexcept = default;
QueueClient::~QueueClient() = default;

void QueueClient::close(std::chrono::nanoseconds timeout) { impl_->close(timeout); }

std::vector<Offset> QueueClient::add(std::string_view queue, std::span<const NewItem> items) {
  return impl_->run(impl_->queues().add(impl_->admin(), queue, items));
}

std::vector<QueueItem> QueueClient::take(std::string_view queue, const TakeOptions& options,
                                         const std::stop_token& stop) {
  if (stop.stop_requested()) return {};
  PendingTake pending = begin_take(queue, options);
  const std::stop_callback on_stop{stop, [&pending] { pending.cancel(); }};
  return pending.get();
}

PendingTake QueueClient::begin_take(std::string_view queue, const TakeOptions& options,
                                    std::function<void()> when_ready) {
  queue::limits::require(options.wait >= 0ms, "the time to wait must not be negative");
  check_name("queue", queue);
  return PendingTake{impl_->begin_take(queue, options, std::move(when_ready))};
}

void QueueClient::give_back(std::string_view queue, const Leases& leases) {
  impl_->settle({.verdict = Verdict::GiveBack}, queue, leases);
}

void QueueClient::ack(std::string_view queue, const Leases& leases) {
  impl_->settle({.verdict = Verdict::Ack}, queue, leases);
}

void QueueClient::release(std::string_view queue, const Leases& leases,
                          std::optional<std::chrono::milliseconds> delay) {
  wire::SettleItemsT request{.verdict = Verdict::Release};
  if (delay) request.time_ms = delay->count();
  impl_->settle(std::move(request), queue, leases);
}

void QueueClient::reject(std::string_view queue, const Leases& leases, std::string_view reason) {
  impl_->settle({.verdict = Verdict::Reject, .reason = std::string{reason}}, queue, leases);
}

void QueueClient::extend(std::string_view queue, const Leases& leases,
                         std::chrono::milliseconds lease) {
  impl_->settle({.verdict = Verdict::Extend, .time_ms = lease.count()}, queue, leases);
}

QueueInfo QueueClient::create(std::string_view queue, const QueueSettings& settings) {
  return impl_->run(Queues::create(impl_->admin(), queue, settings));
}

QueueInfo QueueClient::describe(std::string_view queue) {
  return impl_->run(Queues::describe(impl_->admin(), queue));
}

std::vector<ListedItem> QueueClient::items(std::string_view queue, std::optional<ItemState> state,
                                           std::size_t most) {
  return impl_->run(Queues::list_items(impl_->admin(), queue, state, most));
}

std::vector<std::string> QueueClient::list() {
  std::vector<std::string> names;
  const auto add = [&names](std::string_view name) -> Async<bool> {
    names.emplace_back(name);
    co_return true;
  };
  impl_->run(Queues::for_each_name(impl_->admin(), "", add));
  return names;
}

std::uint64_t QueueClient::redrive(std::string_view queue, std::uint64_t most) {
  const async::Waiter never_cancelled;
  return impl_->run(impl_->queues().redrive(impl_->admin(), queue, most, never_cancelled));
}

void QueueClient::remove(std::string_view queue) {
  impl_->run(Queues::remove(impl_->admin(), queue));
}

}  // namespace runnel
