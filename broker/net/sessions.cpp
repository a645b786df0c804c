#include "broker/net/sessions.h"

#include "broker/common/limits.h"
#include "stream/base/logging.h"
#include "stream/base/rare_path.h"
#include "stream/protocol/credentials.h"
#include "stream/protocol/store_tie.h"

namespace runnel::broker {
namespace {

constexpr int max_logged_refusals_per_tick = 10;

// A client picks its own id, so each user's are kept apart from all others.
std::uint64_t id_among_all(UserId user, std::uint64_t chosen) {
  if (user == admin_id) return chosen;
  const std::string digits = sign(std::to_string(raw(user)), std::to_string(chosen));
  return std::stoull(digits.substr(0, 16), nullptr, 16) >> 1 | 1;
}

// A client knows its store by the last run that it met, because an id of the store would be the
// same in every copy.
bool is_of_this_store(const std::string& last_run, const Config& config) {
  return last_run.empty() || last_run == config.run_id ||
         (config.has_had_run && config.has_had_run(last_run));
}

}  // namespace

std::uint64_t Sessions::open(std::shared_ptr<Socket> socket) {
  const std::uint64_t id = ++last_id_;
  Session& session = sessions_[id];
  session.socket = std::move(socket);
  session.socket->start([this, id](std::string_view bytes) { receive(id, bytes); },
                        [this, id](const Error& cause) {
                          if (cause.code() != ErrorCode::broker_unavailable)
                            warn(sessions_.at(id), cause);
                          close(id);
                        });
  return id;
}

void Sessions::accept(std::shared_ptr<Socket> socket) {
  const std::uint64_t id = open(std::move(socket));
  try {
    limits::check("connections in their handshake", sessions_.size() - by_client_.size(),
                  limits::handshakes);
  } catch (const Error& error) {
    refuse(id, error);
  }
}

void Sessions::adopt(std::shared_ptr<Socket> socket, const Caller& caller,
                     const wire::ProofT& proof) {
  const std::uint64_t id = open(std::move(socket));
  Session& session = sessions_.at(id);
  session.transcript = proof.proof;
  session.caller = caller;
  session.decoder =
      wire::Decoder{[this, client = ClientId{proof.client}](const wire::EnvelopeT& request) {
        return handler_.place_payload(client, request.payload_bytes);
      }};
  session.decoder.skip_preamble();
  try {
    admit(id, session, proof);
  } catch (const Error& error) {
    refuse(id, error);
  }
}

void Sessions::receive(std::uint64_t id, std::string_view bytes) {
  Session& session = sessions_.at(id);
  if (session.overflowed) return;
  session.decoder.feed(bytes);
  take_requests(id);
}

void Sessions::resume(ClientId client) {
  const std::uint64_t id = by_client_.at(client);
  sessions_.at(id).held_back = false;
  take_requests(id);
}

void Sessions::take_requests(std::uint64_t id) {
  try {
    // Handling a request can close any session, this one too.
    for (auto found = sessions_.find(id); found != sessions_.end(); found = sessions_.find(id)) {
      Session& session = found->second;
      if (take_request(id, session)) continue;
      // Bytes for which the relay has no room yet stay with the kernel and the client.
      const std::size_t wanted =
          session.decoder.missing_payload_bytes() + wire::max_handshake_frame_bytes;
      if (session.for_files) session.socket->limit_reads(session.held_back ? 0 : wanted);
      return;
    }
  } catch (const wire::Violation& violation) {
    refuse(id, make_error(ErrorCode::protocol, "the client {}", violation.what()));
  } catch (const Error& error) {
    refuse(id, error);
  }
}

bool Sessions::take_request(std::uint64_t id, Session& session) {
  if (session.overflowed || session.held_back) return false;
  const bool admitted = session.client != nobody;
  if (admitted) session.silent_ticks = 0;
  const wire::EnvelopeT* const head = session.decoder.peek();
  if (head == nullptr) return false;
  const bool is_ping =
      head->request == 0 && head->payload_bytes == 0 && head->body.AsPing() != nullptr;
  session.held_back = admitted && !is_ping && !handler_.may_begin(session.client, *head);
  if (session.held_back) return false;
  auto envelope = session.decoder.next();
  if (!envelope) return false;
  if (!admitted) {
    shake_hands(id, session, envelope->body);
  } else if (is_ping) {
    ping(session);
  } else {
    handler_.on_request(session.client, *envelope);
  }
  return true;
}

// Bytes that are on their way show just as well that the broker is alive.
void Sessions::ping(Session& session) {
  if (session.socket->unsent_bytes() == 0)
    send(session.client, wire::encode(0, wire::wrap(wire::PingT{})));
}

void Sessions::shake_hands(std::uint64_t id, Session& session, const wire::Message& message) {
  const bool greeted = !session.transcript.empty();
  if (!greeted && message.AsHello() != nullptr) return challenge(session, *message.AsHello());
  if (greeted && message.AsProof() != nullptr) return check_proof(id, session, *message.AsProof());
  throw wire::Violation{"skipped the handshake"};
}

void Sessions::challenge(Session& session, const wire::HelloT& hello) {
  session.hello = hello;
  // Ahead of the token, whose refusal would end the client's search for its own store.
  if (!handler_.is_standing_by() && !is_of_this_store(hello.last_run, config_))
    throw Error{ErrorCode::broker_unavailable, std::string{another_store}};
  const Verifier token = handler_.identify(hello).token;
  wire::ChallengeT challenge{.nonce = random_secret(),
                             .data_directory = config_.data_directory,
                             .run_id = config_.run_id,
                             .shared_file_system = config_.shared_file_system};
  session.transcript = transcript_of(hello.nonce, challenge);
  challenge.proof = broker_proof(token, session.transcript);
  session.socket->send(std::string{wire::preamble} +
                       wire::encode(0, wire::wrap(std::move(challenge))));
}

void Sessions::check_proof(std::uint64_t id, Session& session, wire::ProofT proof) {
  // Again, since the token may have ended since the challenge.
  const Caller caller = handler_.identify(session.hello);
  if (!is_client_proof(proof.proof, caller.token, session.transcript) || proof.client == 0)
    throw Error{ErrorCode::access_denied, "the client does not hold the broker's token"};
  session.caller = caller;
  if (caller.user != admin_id && proof.purpose != wire::Purpose::Files)
    proof.purpose = wire::Purpose::Relayed;
  proof.client = id_among_all(caller.user, proof.client);
  admit(id, session, proof);
}

void Sessions::admit(std::uint64_t id, Session& session, const wire::ProofT& proof) {
  const ClientId client{proof.client};
  const bool for_files = proof.purpose == wire::Purpose::Files;
  // A client's line for files does not replace its other one.
  if (const auto other = by_client_.find(client);
      other != by_client_.end() && sessions_.at(other->second).for_files == for_files) {
    // Requests that linger on an old connection must not run after their repeats on the new one.
    if (sessions_.at(other->second).attempt >= proof.attempt) return close(id);
    close(other->second);
    if (!sessions_.contains(id)) return;
  }
  if (!handler_.admit(*session.socket, session.caller, proof)) {
    sessions_.erase(id);
    return;
  }
  limits::check("connections", by_client_.size() + 1, config_.max_connections);
  const Caller& caller = session.caller;
  std::uint64_t& count = counts_by_user_[caller.user];
  if (caller.max_connections > 0 && count >= caller.max_connections) {
    throw make_error(ErrorCode::limit_exceeded, "user {} is at its limit of {} connections",
                     quote(caller.name), caller.max_connections);
  }
  ++count;
  session.for_files = for_files;
  session.client = client;
  session.attempt = proof.attempt;
  // Requests to the relay are all small.
  if (!for_files) session.decoder.trust();
  by_client_[client] = id;
  handler_.on_client_joined(caller, proof);
  const auto timeout =
      std::chrono::duration_cast<std::chrono::milliseconds>(config_.session_timeout);
  session.socket->send(wire::encode(
      0,
      wire::wrap(wire::WelcomeT{.session_timeout_ms = static_cast<std::uint32_t>(timeout.count()),
                                .has_cold_store = config_.cold != nullptr,
                                .checks_last_run = true,
                                .has_no_standby = config_.journal == nullptr})));
}

bool Sessions::has_room(ClientId client, std::size_t held_bytes) {
  const auto found = by_client_.find(client);
  if (found == by_client_.end()) return false;
  // Past the limit nothing more is queued, so the client must not see the stream go on.
  Session& session = sessions_.at(found->second);
  if (session.socket->unsent_bytes() + held_bytes > limits::unsent_bytes) session.overflowed = true;
  return !session.overflowed;
}

void Sessions::send(ClientId client, std::string_view frames, std::shared_ptr<const void> owner) {
  if (!has_room(client, 0)) return;
  Session& session = sessions_.at(by_client_.at(client));
  session.sent_bytes += std::ssize(frames);
  session.socket->send(frames, std::move(owner));
}

void Sessions::tick_line_for_files(Session& session) {
  const auto unsent = static_cast<std::int64_t>(session.socket->unsent_bytes());
  const std::int64_t before = std::exchange(session.departed_bytes, session.sent_bytes - unsent);
  session.clogged_ticks =
      unsent > 0 && session.departed_bytes <= before ? session.clogged_ticks + 1 : 0;
  // The client's own pings wait behind a request that is held back, or a payload on a slow link.
  if (session.held_back) session.silent_ticks = 0;
  if (session.held_back || session.decoder.missing_payload_bytes() > 0) ping(session);
}

void Sessions::tick() {
  refusals_this_tick_ = 0;
  const bool room_is_short =
      std::ranges::any_of(sessions_, [](const auto& entry) { return entry.second.held_back; });
  std::vector<std::pair<std::uint64_t, std::string_view>> doomed;
  for (auto& [id, session] : sessions_) {
    ++session.silent_ticks;
    if (session.for_files) tick_line_for_files(session);
    if (session.client == nobody) {
      if (session.silent_ticks * config_.tick() >= limits::handshake) {
        doomed.emplace_back(id, "the client did not finish its hello in time");
      }
    } else if (session.silent_ticks > config_.ticks_per_session()) {
      doomed.emplace_back(id, "the client was silent for longer than the session time-out");
    } else if (session.overflowed ||
               (room_is_short && session.clogged_ticks > config_.ticks_per_session())) {
      doomed.emplace_back(id, "the client does not read its answers");
    }
  }
  // With this code a client that was merely paused tries again.
  for (const auto& [id, why] : doomed)
    refuse(id, {ErrorCode::broker_unavailable, std::string{why}});
}

void Sessions::warn(const Session& session, const Error& error) {
  ++refusals_;
  if (++refusals_this_tick_ > max_logged_refusals_per_tick) return;
  const std::string& user = session.hello.user;
  log(LogLevel::warning, "closing the connection from {}{}: {}", session.socket->peer(),
      is_user_name(user) ? ", as user " + quote(user) : "", error.what());
}

void Sessions::refuse(std::uint64_t id, const Error& error) {
  const auto found = sessions_.find(id);
  if (found == sessions_.end()) return;
  const Session& session = found->second;
  if (!handler_.is_standing_by()) warn(session, error);
  if (session.client == nobody) {
    const std::string_view preamble = session.transcript.empty() ? wire::preamble : "";
    session.socket->send(std::string{preamble} + wire::encode(0, wire::wrap(to_wire(error))));
  }
  close(id);
}

void Sessions::close(std::uint64_t id) {
  const auto closed = sessions_.extract(id);
  if (!closed) return;
  const Session& session = closed.mapped();
  session.socket->close();
  if (by_client_.erase(session.client) == 0) return;
  if (--counts_by_user_[session.caller.user] == 0) counts_by_user_.erase(session.caller.user);
  handler_.on_client_gone(session.client);
}

void Sessions::close_those_of(const ChoiceOfCallers& chosen) {
  std::vector<std::uint64_t> doomed;
  for (const auto& [client, id] : by_client_) {
    if (chosen(sessions_.at(id).caller)) doomed.push_back(id);
  }
  for (const std::uint64_t id : doomed) close(id);
}

void Sessions::close_all() {
  for (const auto& [id, session] : std::exchange(sessions_, {})) session.socket->close();
  by_client_.clear();
  counts_by_user_.clear();
}

}  // namespace runnel::broker
