#include <runnel/queues.h>

#include "queue/calls.h"
#include "queue/queue_journal.h"
#include "queue/takes.h"
#include "stream/base/logging.h"
#include "stream/client.h"

namespace runnel {
namespace {

using wire::QueueVerb;

wire::QueueCallT call_of(QueueVerb verb, std::string_view queue,
                         const QueueClient::Leases& leases = {}) {
  check_name("queue", queue);
  queue::limits::require(leases.size() <= queue::limits::items_per_add,
                         "one call has at most 10,000 leases");
  wire::QueueCallT call;
  call.verb = verb;
  call.queue = queue;
  for (const std::string& text : leases) {
    const queue::Lease lease = queue::parse_lease(text);
    call.leases.emplace_back(lease.item, lease.secret, 0);
  }
  return call;
}

std::unique_ptr<wire::QueueItemT> item_to_wire(const NewItem& item) {
  queue::limits::require(
      !is_absent(item.record.value) && !item.record.timestamp && !item.record.partition,
      "an item has a value, and no time or partition");
  auto sent = std::make_unique<wire::QueueItemT>();
  sent->value = item.record.value;
  sent->key = item.record.key.value_or("");
  sent->has_key = item.record.key.has_value();
  sent->dedup_id = item.dedup_id;
  sent->delay_ms = item.delay.count();
  for (const auto& [name, value] : item.record.headers) {
    sent->headers.push_back(std::make_unique<wire::QueueHeaderT>(wire::QueueHeaderT{
        .name = std::string{name}, .value = std::string{value}, .is_absent = is_absent(value)}));
  }
  return sent;
}

QueueInfo info_of(std::string_view queue, const wire::QueueAnswerT& answer) {
  using std::chrono::milliseconds;
  return {{answer.max_tries, milliseconds{answer.backoff_ms}, milliseconds{answer.max_backoff_ms}},
          std::string{queue},
          answer.ready,
          answer.leased,
          answer.delayed,
          answer.dead,
          answer.floor};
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

  wire::QueueAnswerT ask(const wire::QueueCallT& call, bool may_be_resent = true) {
    return client_.loop().await<wire::QueueAnswerT>([&](const auto& done) {
      if (closed_) throw queue::client_closed();
      queue::send_call(client_.connection(), call, may_be_resent, done);
    });
  }

  queue::Takes& takes() { return takes_; }

  void close(std::chrono::nanoseconds timeout) {
    client_.loop().run([this] {
      closed_ = true;
      takes_.close();
    });
    const auto join = [this](const auto& done) {
      closing_.spawn(takes_.join(), [done](const std::exception_ptr&) { done(std::monostate{}); });
    };
    const MaybeError late =
        failure_of([&] { client_.loop().await<std::monostate>(join, deadline_after(timeout)); });
    client_.loop().run([this] { client_.connection().hang_up(queue::client_closed()); });
    if (late) throw Error{*late};
  }

  wire::TopicPageT list(const wire::ListTopicsT& request) {
    if (closed_) throw queue::client_closed();
    return client_.request<wire::TopicPageT>(request);
  }

 private:
  Client client_;
  async::Clients clients_{client_.connection()};
  queue::Takes takes_{clients_};
  async::TaskGroup closing_{client_.loop()};
  std::atomic<bool> closed_ = false;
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
  queue::limits::check(items);
  wire::QueueCallT call = call_of(QueueVerb::Add, queue);
  std::ranges::transform(items, std::back_inserter(call.items), item_to_wire);
  return impl_
      ->ask(call,
            std::ranges::none_of(items, [](const NewItem& item) { return item.dedup_id.empty(); }))
      .ids;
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
  return PendingTake{impl_->takes().begin(queue, options, std::move(when_ready))};
}

void QueueClient::give_back(std::string_view queue, const Leases& leases) {
  impl_->ask(call_of(QueueVerb::Cancel, queue, leases));
}

void QueueClient::ack(std::string_view queue, const Leases& leases) {
  impl_->ask(call_of(QueueVerb::Ack, queue, leases));
}

void QueueClient::release(std::string_view queue, const Leases& leases,
                          std::optional<std::chrono::milliseconds> delay) {
  wire::QueueCallT call = call_of(QueueVerb::Release, queue, leases);
  if (delay) call.time_ms = delay->count();
  impl_->ask(call);
}

void QueueClient::reject(std::string_view queue, const Leases& leases, std::string_view reason) {
  wire::QueueCallT call = call_of(QueueVerb::Reject, queue, leases);
  call.reason = reason;
  impl_->ask(call);
}

void QueueClient::extend(std::string_view queue, const Leases& leases,
                         std::chrono::milliseconds lease) {
  wire::QueueCallT call = call_of(QueueVerb::Extend, queue, leases);
  call.time_ms = lease.count();
  impl_->ask(call);
}

QueueInfo QueueClient::create(std::string_view queue, const QueueSettings& settings) {
  wire::QueueCallT call = call_of(QueueVerb::Create, queue);
  call.max_tries = settings.max_tries;
  if (settings.backoff) call.backoff_ms = settings.backoff->count();
  if (settings.max_backoff) call.max_backoff_ms = settings.max_backoff->count();
  return info_of(queue, impl_->ask(call));
}

QueueInfo QueueClient::describe(std::string_view queue) {
  return info_of(queue, impl_->ask(call_of(QueueVerb::Describe, queue)));
}

std::vector<std::string> QueueClient::list() {
  std::vector<std::string> names;
  for (wire::ListTopicsT request{.after = std::string{queue_prefix},
                                 .pattern = std::string{queue_prefix} + '*'};
       ;) {
    const auto page = impl_->list(request);
    if (page.topics.empty()) return names;
    for (const auto& topic : page.topics) names.push_back(topic->name.substr(queue_prefix.size()));
    request.after = page.topics.back()->name;
  }
}

std::uint64_t QueueClient::redrive(std::string_view queue, std::uint64_t most) {
  wire::QueueCallT call = call_of(QueueVerb::Redrive, queue);
  call.count = most;
  return impl_->ask(call, false).count;
}

void QueueClient::remove(std::string_view queue) {
  impl_->ask(call_of(QueueVerb::Remove, queue), false);
}

}  // namespace runnel
