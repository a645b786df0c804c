#include "queue/takes.h"

#include "queue/calls.h"
#include "queue/queue_journal.h"
#include "stream/base/logging.h"

namespace runnel::queue {
namespace {

/// With memory of its own, which any thread may free at any time.
QueueItem copy_of(const wire::QueueLease& lease, const char* record) {
  const auto bytes = std::make_shared<std::vector<char>>(record, format::next_record(record));
  const format::StoredRecord fields = format::decode_record(bytes->data());
  return {lease.item(), format_lease({lease.item(), lease.secret()}), lease.tries(), fields.value,
          fields.key,   HeadersView{fields.packed_headers},           bytes};
}

}  // namespace

struct Takes::Take {
  [[nodiscard]] wire::QueueCallT call(wire::QueueVerb verb) const {
    wire::QueueCallT made;
    made.verb = verb;
    made.queue = queue;
    return made;
  }

  std::string queue;
  TakeOptions options;
  Instant deadline;
  std::shared_ptr<TakeOutcome> outcome;

  /// The request that is under way, and its answer.
  std::optional<Connection::RequestId> request;
  async::Completion<wire::QueueAnswerT> answer;
  std::vector<wire::QueueLease> leases;
  bool is_abandoned = false;
};

std::shared_ptr<TakeOutcome> Takes::begin(std::string_view queue, const TakeOptions& options,
                                          Task when_ready) {
  EventLoop& loop = clients_.connection.loop();
  const auto take = std::make_shared<Take>();
  take->queue = queue;
  take->options = options;
  take->deadline =
      deadline_after(std::min<std::chrono::milliseconds>(options.wait, std::chrono::years{100}));
  const auto decided = [this, &loop, take](bool is_collected) {
    loop.post([this, take, is_collected] {
      undecided_.erase(take);
      if (!is_collected) abandon(take);
      decided_.notify_all();
    });
  };
  take->outcome = std::make_shared<TakeOutcome>(std::move(when_ready), decided);
  loop.post([this, take] { start(take); });
  return take->outcome;
}

void Takes::start(const std::shared_ptr<Take>& take) {
  if (take->is_abandoned) return;
  if (closed_) return take->outcome->abandon(client_closed());
  undecided_.insert(take);
  tasks_.spawn(run(take));
}

void Takes::close() {
  closed_ = true;
  for (const std::shared_ptr<Take>& take : undecided_) take->outcome->abandon(client_closed());
}

Async<> Takes::join() {
  while (!undecided_.empty()) co_await decided_.wait();
  co_await tasks_.join();
}

Async<> Takes::run(std::shared_ptr<Take> take) {
  try {
    std::vector<QueueItem> items = co_await fetch(take);
    co_return take->outcome->offer(std::move(items));
  } catch (const Error& error) {
    take->outcome->offer(error);
  } catch (const std::exception& error) {
    take->outcome->offer(Error{ErrorCode::internal, error.what()});
  }
  give_back(*take);
}

Async<std::vector<QueueItem>> Takes::fetch(std::shared_ptr<Take> take) {
  std::vector<QueueItem> items;
  // A broker that stops ends the wait early.
  while (!take->is_abandoned) {
    try {
      ask(take);
      const wire::QueueAnswerT taken = co_await take->answer.result();
      if (!taken.leases.empty()) items = co_await read_items(*take, taken);
    } catch (const Error& error) {
      if (take->leases.empty() && has_lost_server(clients_.connection, &error)) continue;
      if (error.code() != ErrorCode::unknown_topic ||
          std::chrono::steady_clock::now() >= take->deadline)
        throw;
    }
    if (!items.empty() || std::chrono::steady_clock::now() >= take->deadline) break;
  }
  co_return items;
}

void Takes::ask(const std::shared_ptr<Take>& take) {
  wire::QueueCallT call = take->call(wire::QueueVerb::Take);
  call.count = take->options.count;
  call.time_ms = take->options.lease.count();
  call.wait_ms = std::chrono::ceil<std::chrono::milliseconds>(take->deadline -
                                                              std::chrono::steady_clock::now())
                     .count();
  const auto answered = [this, take](Result<wire::QueueAnswerT> answer) {
    take->request.reset();
    if (answer.error() == nullptr) take->leases = answer.value().leases;
    if (take->is_abandoned) give_back(*take);
    take->answer(std::move(answer));
  };
  take->leases.clear();
  take->answer = {};
  take->request = clients_.connection.call<wire::QueueAnswerT>(std::move(call), answered);
}

Async<std::vector<QueueItem>> Takes::read_items(const Take& take, const wire::QueueAnswerT& taken) {
  const async::Mutex::Lock lock = co_await reading_.lock();
  std::vector<QueueItem> items;
  if (take.is_abandoned) co_return items;
  if (!reader_ || reader_->topic().key != taken.topic) {
    const QueueTopics topics{take.queue};
    reader_.emplace(clients_.reads, co_await clients_.admin.describe_topic(topics.items));
    if (reader_->topic().key != taken.topic) co_return items;
  }
  const Offset end = std::ranges::max(taken.leases, {}, &wire::QueueLease::item).item() + 1;
  for (const wire::QueueLease& lease : taken.leases) {
    if (take.is_abandoned) break;
    try {
      const StoredItem item = co_await reader_->read(lease.item(), end);
      items.push_back(copy_of(lease, item.record));
    } catch (const Error& error) {
      // Its lease has run out and another taker has finished it, or the queue was emptied.
      if (error.code() != ErrorCode::topic_deleted) throw;
    }
  }
  co_return items;
}

void Takes::abandon(const std::shared_ptr<Take>& take) {
  take->is_abandoned = true;
  if (!take->request) return give_back(*take);
  Connection& connection = clients_.connection;
  connection.withdraw(*take->request);
  // The broker ends the takes of a connection that is lost.
  if (!connection.connected()) return take->answer(wire::QueueAnswerT{});
  connection.never_resend(*take->request);
  wire::QueueCallT cancel = take->call(wire::QueueVerb::Cancel);
  cancel.ticket = *take->request;
  // If the broker refuses this, the take's own answer may never come, and closing must not wait.
  const auto answered = [take](Result<wire::QueueAnswerT> answer) {
    if (answer.error() != nullptr) take->answer(std::move(answer));
  };
  connection.never_resend(connection.call<wire::QueueAnswerT>(std::move(cancel), answered));
}

void Takes::give_back(Take& take) {
  if (take.leases.empty()) return;
  wire::QueueCallT call = take.call(wire::QueueVerb::Cancel);
  call.leases = std::exchange(take.leases, {});
  tasks_.spawn(send_back(std::move(call)));
}

Async<> Takes::send_back(wire::QueueCallT call) {
  const async::Completion<wire::QueueAnswerT> answered;
  send_call(clients_.connection, call, true, answered);
  try {
    co_await answered.result();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::unknown_topic) co_return;
    log(LogLevel::warning, "items of queue {} that nobody got may stay on lease: {}",
        quote(call.queue), error.what());
  }
}

}  // namespace runnel::queue
