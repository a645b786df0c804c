#include "queue/call_server.h"

#include <runnel/queues.h>

#include "stream/base/logging.h"
#include "stream/base/rights.h"
#include "stream/client.h"

namespace runnel {
namespace queue {
namespace {

std::optional<std::chrono::milliseconds> time_of(const flatbuffers::Optional<std::int64_t>& count) {
  return count ? std::optional{std::chrono::milliseconds{*count}} : std::nullopt;
}

wire::QueueAnswerT answer_of(const QueueInfo& info) {
  wire::QueueAnswerT answer;
  answer.ready = info.ready;
  answer.leased = info.leased;
  answer.delayed = info.delayed;
  answer.dead = info.dead;
  answer.floor = info.floor;
  answer.max_tries = info.max_tries;
  answer.backoff_ms = info.backoff.count();
  answer.max_backoff_ms = info.max_backoff.count();
  return answer;
}

}  // namespace

std::shared_ptr<CallServer> CallServer::start(async::Clients& clients, Queues& queues) {
  auto server = std::make_shared<CallServer>(clients, queues);
  clients.connection.observe(server);
  server->on_connected();
  return server;
}

void CallServer::cancel_all() {
  for (const auto& [ticket, waiter] : std::exchange(waiters_, {})) waiter->cancel();
}

// The broker has failed the earlier calls, and after a restart their tickets stand for others.
void CallServer::on_connected() {
  cancel_all();
  if (!closing_) clients_.connection.tell(wire::wrap(wire::ServeQueuesT{}));
}

// Nothing else may be using the connection, and callers would then find no server.
void CallServer::on_gave_up(const Error& /*error*/) {
  cancel_all();
  if (!closing_)
    clients_.connection.loop().after(250ms, [this] {
      if (!closing_) clients_.connection.open();
    });
}

void CallServer::on_push(wire::Message& message) {
  wire::QueueCallT* const call = message.AsQueueCall();
  if (call == nullptr || closing_) return;
  if (call->verb != wire::QueueVerb::Cancel || !call->leases.empty()) {
    const auto waiter = waiters_[call->ticket] = std::make_shared<async::Waiter>();
    tasks_.spawn(answer(std::move(*call), waiter));
  } else if (const auto found = waiters_.find(call->ticket); found != waiters_.end()) {
    found->second->cancel();
  }
}

Async<> CallServer::answer(wire::QueueCallT call, std::shared_ptr<async::Waiter> waiter) {
  wire::QueueAnswerT result;
  try {
    result = co_await run(call, *waiter);
  } catch (const Error& error) {
    result.failure = std::make_unique<wire::FailureT>(to_wire(error));
  } catch (const std::exception& error) {
    result.failure = std::make_unique<wire::FailureT>(
        to_wire(Error{ErrorCode::internal, error.what(), Outcome::unknown}));
  }
  const auto own = waiters_.find(call.ticket);
  if (own == waiters_.end() || own->second != waiter) {
    // The answer has no way back, so no taker gets these items.
    call.verb = wire::QueueVerb::Cancel;
    call.leases = std::move(result.leases);
    if (!call.leases.empty()) co_await settle(call);
    co_return;
  }
  waiters_.erase(own);
  result.ticket = call.ticket;
  clients_.connection.tell(wire::wrap(std::move(result)));
}

Async<wire::QueueAnswerT> CallServer::run(const wire::QueueCallT& call, async::Waiter& waiter) {
  using enum wire::QueueVerb;
  async::Admin caller = clients_.admin.on_behalf_of(call.caller->user, call.caller->address);
  wire::QueueAnswerT result;
  if (call.verb == Add) {
    result = co_await add(caller, call);
  } else if (call.verb == Take) {
    result = co_await take(call, waiter);
  } else if (call.verb == Describe) {
    result = answer_of(co_await queues_.describe(call.queue));
  } else if (call.verb == Create) {
    QueueSettings settings{.backoff = time_of(call.backoff_ms),
                           .max_backoff = time_of(call.max_backoff_ms)};
    settings.max_tries = call.max_tries;
    result = answer_of(co_await queues_.create(caller, call.queue, settings));
  } else if (call.verb == Remove) {
    co_await queues_.remove(caller, call.queue);
  } else if (call.verb == Redrive) {
    result.count = co_await queues_.redrive(call.queue, call.count, waiter);
    if (waiter.cancelled())
      throw Error{ErrorCode::broker_unavailable, "the broker stopped before all were moved",
                  Outcome::unknown};
  } else {
    co_await settle(call);
  }
  co_return result;
}

Async<wire::QueueAnswerT> CallServer::add(async::Admin& caller, const wire::QueueCallT& call) {
  std::vector<NewItem> items;
  std::deque<std::vector<Header>> headers;
  for (const auto& sent : call.items) {
    std::vector<Header>& own = headers.emplace_back();
    for (const auto& header : sent->headers)
      own.push_back({header->name, header->is_absent ? absent : header->value});
    items.push_back({{.value = sent->value, .headers = own},
                     sent->dedup_id,
                     std::chrono::milliseconds{sent->delay_ms}});
    if (sent->has_key) items.back().record.key = sent->key;
  }
  AddedItems added = co_await queues_.add(caller, call.queue, items);
  wire::QueueAnswerT result;
  result.ids = std::move(added.ids);
  co_return result;
}

Async<wire::QueueAnswerT> CallServer::take(const wire::QueueCallT& call, async::Waiter& waiter) {
  const auto wait = std::clamp<std::chrono::milliseconds>(std::chrono::milliseconds{call.wait_ms},
                                                          0ms, std::chrono::years{100});
  const Taking options{call.count, time_of(call.time_ms).value_or(0ms), deadline_after(wait)};
  const std::vector<TakenItem> taken = co_await queues_.take(call.queue, options, waiter);
  wire::QueueAnswerT result;
  if (taken.empty()) co_return result;
  for (const auto& [delivery, content] : taken)
    result.leases.emplace_back(delivery.lease.item, delivery.lease.secret, delivery.tries);
  const KnownTopic topic = co_await queues_.topic_of(call.queue);
  result.topic = topic.key;
  co_return result;
}

Async<> CallServer::settle(const wire::QueueCallT& call) {
  using enum QueueState::Verdict;
  std::vector<Lease> leases;
  leases.reserve(call.leases.size());
  for (const wire::QueueLease& lease : call.leases)
    leases.push_back({lease.item(), lease.secret()});
  if (call.verb == wire::QueueVerb::Extend)
    co_return co_await queues_.extend(call.queue, leases, time_of(call.time_ms).value_or(0ms));
  QueueState::Settlement settlement{ack, time_of(call.time_ms), call.reason};
  if (call.verb == wire::QueueVerb::Release) settlement.verdict = release;
  if (call.verb == wire::QueueVerb::Reject) settlement.verdict = reject;
  if (call.verb == wire::QueueVerb::Cancel) settlement.verdict = give_back;
  co_await queues_.settle(call.queue, leases, settlement);
}

Async<> CallServer::close() {
  closing_ = true;
  for (const auto& [ticket, waiter] : waiters_) waiter->cancel();
  co_await tasks_.join();
}

}  // namespace queue

class QueueServer::Impl {
 public:
  Impl(std::string_view broker, const ClientOptions& options) : client_{broker, options} {
    if (client_.info().user != admin_name) {
      client_.loop().stop();
      throw Error{ErrorCode::access_denied, "a queue server needs the store's token, not a user's"};
    }
    client_.loop().run([this] {
      queues_.start();
      calls_ = queue::CallServer::start(clients_, queues_);
    });
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  ~Impl() {
    close_or_log("the queues", [this] { async::run_and_wait(client_.loop(), close()); });
    client_.loop().stop();
  }

 private:
  Async<> close() {
    co_await calls_->close();
    co_await queues_.close();
    co_await clients_.close();
  }

  Client client_;
  async::Clients clients_{client_.connection()};
  queue::Queues queues_{clients_};
  std::shared_ptr<queue::CallServer> calls_;
};

QueueServer::QueueServer(std::string_view broker, const ClientOptions& client) {
  ClientOptions options = client;
  options.name = "queue server";
  // A caller would rather have an error than wait for the usual time.
  options.reconnect_timeout = 2s;
  impl_ = std::make_unique<Impl>(broker, options);
}

QueueServer::QueueServer(QueueServer&& other) noexcept = default;
QueueServer& QueueServer::operator=(QueueServer&& other) noexcept = default;
QueueServer::~QueueServer() = default;

}  // namespace runnel
