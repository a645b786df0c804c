#include <runnel/queues.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/use_future.hpp>

#include "async/clients.h"
#include "queue/item_reader.h"
#include "queue/queue_journal.h"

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

/// With memory of its own, which any thread may free at any time.
QueueItem copy_of(const wire::QueueLease& lease, const char* record) {
  const auto bytes = std::make_shared<std::vector<char>>(record, format::next_record(record));
  const format::StoredRecord fields = format::decode_record(bytes->data());
  return {lease.item(),  queue::format_lease({lease.item(), lease.secret()}),
          lease.tries(), fields.value,
          fields.key,    HeadersView{fields.packed_headers},
          bytes};
}

}  // namespace

class QueueClient::Impl {
 public:
  Impl(std::string_view broker, const ClientOptions& options) : client_{broker, options} {}
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() { client_.loop().stop(); }

  wire::QueueAnswerT ask(const wire::QueueCallT& call, bool may_be_resent = true) {
    return client_.loop().await<wire::QueueAnswerT>([&](const auto& done) {
      if (closed_) throw client_closed();
      send(call, may_be_resent, done);
    });
  }

  std::vector<QueueItem> read(std::string_view queue, const wire::QueueAnswerT& taken) {
    return boost::asio::co_spawn(clients_.executor, read_items(queue, taken),
                                 boost::asio::use_future)
        .get();
  }

  void close() {
    client_.loop().run([this] {
      closed_ = true;
      // The broker then ends this client's waits, which would otherwise get items that nobody sees.
      client_.connection().hang_up(client_closed());
    });
  }

  wire::TopicPageT list(const wire::ListTopicsT& request) {
    if (closed_) throw client_closed();
    return client_.request<wire::TopicPageT>(request);
  }

 private:
  static Error client_closed() { return {ErrorCode::closed, "the queue client is closed"}; }

  void send(const wire::QueueCallT& call, bool may_be_resent,
            const std::function<void(Result<wire::QueueAnswerT>)>& done) {
    Connection& connection = client_.connection();
    const auto answered = [=, this, &call, &connection](Result<wire::QueueAnswerT> answer) {
      const Error* const error = answer.error();
      // The queues' server stops a moment before its broker does.
      const bool has_lost_server = error != nullptr && connection.connected() &&
                                   error->code() == ErrorCode::broker_unavailable &&
                                   error->outcome() == Outcome::unknown;
      has_lost_server&& may_be_resent ? send(call, true, done) : done(std::move(answer));
    };
    const Connection::RequestId request = connection.call<wire::QueueAnswerT>(call, answered);
    if (!may_be_resent) connection.never_resend(request);
  }

  Async<std::vector<QueueItem>> read_items(std::string_view queue,
                                           const wire::QueueAnswerT& taken) {
    const async::Mutex::Lock lock = co_await reading_.lock();
    if (closed_) throw client_closed();
    std::vector<QueueItem> items;
    if (!reader_ || reader_->topic().key != taken.topic) {
      const queue::QueueTopics topics{queue};
      reader_.emplace(clients_.reads, co_await clients_.admin.describe_topic(topics.items));
      if (reader_->topic().key != taken.topic) co_return items;
    }
    const Offset end = std::ranges::max(taken.leases, {}, &wire::QueueLease::item).item() + 1;
    for (const wire::QueueLease& lease : taken.leases) {
      try {
        const queue::StoredItem item = co_await reader_->read(lease.item(), end);
        items.push_back(copy_of(lease, item.record));
      } catch (const Error& error) {
        // Its lease has run out and another taker has finished it, or the queue was emptied.
        if (error.code() != ErrorCode::topic_deleted) throw;
      }
    }
    co_return items;
  }

  Client client_;
  async::Clients clients_{client_};
  async::Mutex reading_;
  std::optional<queue::ItemReader> reader_;
  std::atomic<bool> closed_ = false;
};

QueueClient::QueueClient(std::string_view broker, const ClientOptions& options)
    : impl_{std::make_unique<Impl>(broker, options)} {}
QueueClient::QueueClient(QueueClient&& other) noexcept = default;
QueueClient& QueueClient::operator=(QueueClient&& other) noexcept = default;
QueueClient::~QueueClient() = default;

void QueueClient::close() { impl_->close(); }

std::vector<Offset> QueueClient::add(std::string_view queue, std::span<const NewItem> items) {
  queue::limits::check(items);
  wire::QueueCallT call = call_of(QueueVerb::Add, queue);
  std::ranges::transform(items, std::back_inserter(call.items), item_to_wire);
  return impl_
      ->ask(call,
            std::ranges::none_of(items, [](const NewItem& item) { return item.dedup_id.empty(); }))
      .ids;
}

std::vector<QueueItem> QueueClient::take(std::string_view queue, const TakeOptions& options) {
  queue::limits::require(options.wait >= 0ms, "the time to wait must not be negative");
  const Instant deadline =
      deadline_after(std::min<std::chrono::milliseconds>(options.wait, std::chrono::years{100}));
  // A broker that stops ends the wait early.
  while (true) {
    wire::QueueCallT call = call_of(QueueVerb::Take, queue);
    call.count = options.count;
    call.time_ms = options.lease.count();
    call.wait_ms = std::chrono::ceil<std::chrono::milliseconds>(deadline - async::now()).count();
    std::vector<QueueItem> items;
    try {
      const wire::QueueAnswerT taken = impl_->ask(call);
      if (!taken.leases.empty()) items = impl_->read(queue, taken);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unknown_topic || async::now() >= deadline) throw;
    }
    if (!items.empty() || async::now() >= deadline) return items;
  }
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
