#include "broker/net/queue_desk.h"

#include "broker/common/limits.h"

namespace runnel::broker {
namespace {

// Well under what makes the broker close a connection that does not keep up.
constexpr std::size_t most_bytes_at_server = 32_MiB;
constexpr std::size_t most_bytes_of_calls = 256_MiB;
// For a server that is just starting.
constexpr Duration patience_for_server = 3s;

std::size_t memory_of(const wire::QueueCallT& call) {
  std::size_t bytes = 1_KiB + call.queue.size() + call.reason.size() +
                      call.leases.size() * sizeof(wire::QueueLease);
  for (const auto& item : call.items) {
    bytes += sizeof *item + item->value.size() + item->key.size() + item->dedup_id.size();
    for (const auto& header : item->headers)
      bytes += sizeof *header + header->name.size() + header->value.size();
  }
  return bytes;
}

}  // namespace

void QueueDesk::serve(ClientId server) {
  if (server_ != server) lose_server();
  server_ = server;
  pass_on();
}

void QueueDesk::call(ClientId client, std::uint64_t request, const User& user,
                     const std::string& address, wire::QueueCallT call) {
  if (call.verb > wire::QueueVerb::MAX || request == 0)
    throw Error{ErrorCode::protocol, "that is not a call on a queue"};
  if (call.verb == wire::QueueVerb::Cancel && call.leases.empty()) {
    cancel(client, call.ticket);
    return send_(client, request, wire::wrap(wire::QueueAnswerT{}));
  }
  const std::size_t bytes = memory_of(call);
  limits::check("bytes in one call on a queue", bytes, most_bytes_at_server / 2);
  limits::check("bytes in calls on queues", bytes_ + bytes, most_bytes_of_calls);
  Load& load = loads_[user.id];
  if (!user.is_admin())
    limits::check("bytes in one user's calls on queues", load.bytes + bytes,
                  most_bytes_of_calls / 2);
  load.bytes += bytes;
  bytes_ += bytes;
  call.ticket = ++last_ticket_;
  call.caller =
      std::make_unique<wire::BehalfT>(wire::BehalfT{.user = user.name, .address = address});
  tickets_[last_ticket_] = {
      client, request, user.id, call.queue, call.items.empty() ? 0 : user.max_bytes_per_second,
      bytes};
  waiting_[last_ticket_] = std::move(call);
  pass_on();
}

void QueueDesk::cancel(ClientId client, std::uint64_t request) {
  const auto ticket = std::ranges::find_if(tickets_, [&](const auto& entry) {
    return entry.second.client == client && entry.second.request == request;
  });
  if (ticket == tickets_.end()) return;
  if (!waiting_.contains(ticket->first)) return cancel_at_server(ticket);
  fail(ticket, {ErrorCode::closed, "the call was cancelled"});
}

void QueueDesk::cancel_at_server(Tickets::iterator ticket, std::vector<wire::QueueLease> leases) {
  wire::QueueCallT call;
  call.verb = wire::QueueVerb::Cancel;
  call.queue = ticket->second.queue;
  call.leases = std::move(leases);
  call.ticket = ticket->first;
  call.caller = std::make_unique<wire::BehalfT>();
  send_(server_, 0, wire::wrap(std::move(call)));
}

void QueueDesk::pass_on() {
  for (auto next = waiting_.begin(); server_ != nobody && next != waiting_.end();) {
    const Ticket& ticket = tickets_.at(next->first);
    if (bytes_at_server_ + ticket.bytes > most_bytes_at_server) return;
    if (Pace& pace = loads_[ticket.user].pace; ticket.bytes_per_second > 0) {
      if (pace.delay(loop_.now(), ticket.bytes_per_second) > 0s) {
        ++next;
        continue;
      }
      pace.spend(ticket.bytes);
    }
    bytes_at_server_ += ticket.bytes;
    send_(server_, 0, wire::wrap(std::move(next->second)));
    next = waiting_.erase(next);
  }
}

QueueDesk::Tickets::iterator QueueDesk::end(Tickets::iterator ticket) {
  const std::size_t bytes = ticket->second.bytes;
  if (waiting_.erase(ticket->first) == 0) bytes_at_server_ -= bytes;
  bytes_ -= bytes;
  loads_[ticket->second.user].bytes -= bytes;
  return tickets_.erase(ticket);
}

QueueDesk::Tickets::iterator QueueDesk::fail(Tickets::iterator ticket, const Error& error) {
  send_(ticket->second.client, ticket->second.request, wire::wrap(to_wire(error)));
  return end(ticket);
}

void QueueDesk::answer(ClientId server, wire::QueueAnswerT answer) {
  const auto ticket = tickets_.find(answer.ticket);
  if (server != server_ || ticket == tickets_.end() || waiting_.contains(answer.ticket)) return;
  if (ticket->second.client == nobody && !answer.leases.empty())
    cancel_at_server(ticket, answer.leases);
  send_(ticket->second.client, ticket->second.request,
        answer.failure ? wire::wrap(std::move(*answer.failure)) : wire::wrap(std::move(answer)));
  end(ticket);
  pass_on();
}

void QueueDesk::lose_server() {
  server_ = nobody;
  const Error lost{ErrorCode::broker_unavailable, "the server of the queues has stopped",
                   Outcome::unknown};
  for (auto next = tickets_.begin(); next != tickets_.end();)
    next = waiting_.contains(next->first) ? std::next(next) : fail(next, lost);
}

void QueueDesk::client_gone(ClientId client) {
  if (client == server_) lose_server();
  for (auto next = tickets_.begin(); next != tickets_.end();) {
    if (next->second.client == client && waiting_.contains(next->first)) {
      next = end(next);
      continue;
    }
    // The ticket stays until it is answered, since the server holds its memory until then.
    if (next->second.client == client) {
      next->second.client = nobody;
      cancel_at_server(next);
    }
    ++next;
  }
}

void QueueDesk::tick() {
  pass_on();
  const Error unserved{ErrorCode::broker_unavailable,
                       "nothing serves this broker's queues: a program with a BrokerServer also "
                       "needs a QueueServer"};
  for (auto next = tickets_.begin(); server_ == nobody && next != tickets_.end();) {
    const bool is_late = ++next->second.ticks_unserved * config_.tick() > patience_for_server;
    next = is_late ? fail(next, unserved) : std::next(next);
  }
}

void QueueDesk::clear() {
  server_ = nobody;
  for (auto next = tickets_.begin(); next != tickets_.end();) next = end(next);
}

}  // namespace runnel::broker
