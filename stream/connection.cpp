#include "stream/connection.h"

#include "stream/credentials.h"

namespace runnel {
namespace {

constexpr Duration handshake_timeout = 5s;
// For a broker that was started a moment before its client.
constexpr std::chrono::milliseconds start_up_grace = 2s;
constexpr Duration first_backoff = 5ms;
constexpr Duration longest_backoff = 250ms;
constexpr int beats_per_timeout = 4;

std::string read_secret(Disk& disk, const std::filesystem::path& path) {
  const auto file = disk.open(path);
  if (!file) throw file_error("open", path, ENOENT);
  return file->read_now({}, 1_KiB);
}

}  // namespace

Connection::Connection(EventLoop& loop, Address broker, ClientOptions options)
    : loop_{loop},
      broker_{std::move(broker)},
      options_{std::move(options)},
      client_id_{random_id()} {}

void Connection::observe(std::weak_ptr<Observer> observer) {
  std::erase_if(observers_, [](const auto& old) { return old.expired(); });
  observers_.push_back(std::move(observer));
}

void Connection::tell_observers(const std::function<void(Observer&)>& event) {
  for (const auto& weak : std::vector{observers_}) {
    if (const auto observer = weak.lock()) event(*observer);
  }
}

void Connection::open() {
  if (state_ != State::idle) return;
  state_ = State::connecting;
  // The larger cap keeps "for ever" from overflowing the clock.
  const std::chrono::milliseconds cap =
      data_directory_.empty() ? start_up_grace : std::chrono::years{100};
  give_up_at_ = loop_.now() + std::min(options_.reconnect_timeout, cap);
  backoff_ = first_backoff;
  attempt();
}

Connection::RequestId Connection::enqueue(wire::Message request, Answered done) {
  const std::uint64_t number = ++last_request_;
  std::string frame = wire::encode(number, std::move(request));
  if (frame.size() > wire::max_frame_bytes) {
    loop_.post([done = std::move(done), size = frame.size()] {
      done(make_error(ErrorCode::limit_exceeded, "a request of {} bytes is over the limit of {}",
                      size, wire::max_frame_bytes));
    });
    return number;
  }
  if (connected()) socket_->send(frame);
  pending_.emplace(number, Pending{std::move(frame), std::move(done), connected()});
  open();
  return number;
}

void Connection::withdraw(RequestId request) {
  if (const auto found = pending_.find(request); found != pending_.end())
    found->second.withdrawn = true;
}

void Connection::tell(wire::Message message) {
  if (connected()) socket_->send(wire::encode(0, std::move(message)));
}

void Connection::later(Duration delay, Task task) {
  loop_.after(delay, [this, attempt = attempt_, task = std::move(task)] {
    if (attempt == attempt_) task();
  });
}

void Connection::attempt() {
  const Duration patience =
      data_directory_.empty()
          ? handshake_timeout
          : std::clamp<Duration>(give_up_at_ - loop_.now(), 1s, handshake_timeout);
  later(patience, [this] {
    if (!connected()) drop(unavailable("it does not answer"));
  });
  loop_.connect(broker_, [this, attempt = attempt_](Result<std::shared_ptr<Socket>> result) {
    if (attempt != attempt_) return;
    if (const Error* error = result.error()) return drop(unavailable(error->what()));
    greet(result.value());
  });
}

void Connection::greet(std::shared_ptr<Socket> socket) {
  socket_ = std::move(socket);
  decoder_ = {};
  nonce_ = random_secret();
  broker_proved_ = false;
  socket_->start([this](std::string_view bytes) { receive(bytes); },
                 [this](std::string_view reason) { drop(unavailable(reason)); });
  socket_->send(std::string{wire::preamble} +
                wire::encode(0, wire::wrap(wire::HelloT{.nonce = nonce_})));
}

void Connection::receive(std::string_view bytes) {
  silent_beats_ = 0;
  decoder_.feed(bytes);
  try {
    while (auto envelope = decoder_.next()) {
      if (connected()) {
        deliver(*envelope);
      } else {
        shake_hands(envelope->body);
      }
    }
  } catch (const wire::Violation& violation) {
    drop(make_error(ErrorCode::protocol, "the service at {} {}", broker_.to_string(),
                    violation.what()));
  } catch (const Error& error) {
    drop(error);
  }
}

void Connection::shake_hands(wire::Message& message) {
  if (const auto* failure = message.AsFailure()) throw from_wire(*failure);
  if (const auto* challenge = message.AsChallenge()) return prove(*challenge);
  const auto* welcome = message.AsWelcome();
  if (welcome == nullptr || !broker_proved_) throw wire::Violation{"broke off the handshake"};
  become_ready(std::chrono::milliseconds{welcome->session_timeout_ms});
}

void Connection::prove(const wire::ChallengeT& challenge) {
  offered_directory_ = options_.data_directory.empty()
                           ? std::filesystem::path{challenge.data_directory}
                           : options_.data_directory;
  std::string token;
  std::string run_id;
  try {
    token = read_secret(loop_.disk(), offered_directory_ / token_file);
    run_id = read_secret(loop_.disk(), offered_directory_ / run_id_file);
  } catch (const Error& error) {
    throw make_error(ErrorCode::access_denied, "no access to the broker's data directory: {}",
                     error.what());
  }
  if (!same_proof(challenge.proof, make_proof(token, Role::broker, nonce_, challenge))) {
    throw make_error(ErrorCode::access_denied, "the broker at {} does not hold the token in {}",
                     broker_.to_string(), quote(offered_directory_.native()));
  }
  if (run_id != challenge.run_id) {
    throw make_error(ErrorCode::access_denied,
                     "{} is a copy, not the directory that the broker at {} is using",
                     quote(offered_directory_.native()), broker_.to_string());
  }
  broker_proved_ = true;
  decoder_.trust();
  socket_->send(wire::encode(
      0, wire::wrap(wire::ProofT{.proof = make_proof(token, Role::client, nonce_, challenge),
                                 .client = client_id_,
                                 .attempt = attempt_})));
}

void Connection::become_ready(Duration session_timeout) {
  state_ = State::ready;
  data_directory_ = offered_directory_;
  beat_interval_ = session_timeout / beats_per_timeout;
  later(beat_interval_, [this] { beat(); });
  std::erase_if(pending_, [](const auto& entry) { return entry.second.withdrawn; });
  const std::uint64_t last_to_resend = last_request_;
  tell_observers([](Observer& observer) { observer.on_connected(); });
  for (auto& [number, request] : pending_) {
    if (number > last_to_resend) break;
    socket_->send(request.frame);
    request.sent = true;
  }
}

void Connection::deliver(wire::EnvelopeT& envelope) {
  if (envelope.request == 0) {
    if (envelope.body.AsPing() != nullptr) return;
    return tell_observers([&](Observer& observer) { observer.on_push(envelope.body); });
  }
  const auto request = pending_.extract(envelope.request);
  if (!request) throw wire::Violation{"answered a request that was not made"};
  if (const auto* failure = envelope.body.AsFailure())
    return request.mapped().done(from_wire(*failure));
  request.mapped().done(std::move(envelope.body));
}

// Beats are counted, not timed, so a pause of this process does not look like the broker's silence.
void Connection::beat() {
  if (++silent_beats_ > beats_per_timeout) return drop(unavailable("it does not answer"));
  tell(wire::wrap(wire::PingT{}));
  later(beat_interval_, [this] { beat(); });
}

void Connection::drop(const Error& cause) {
  ++attempt_;
  if (socket_) std::exchange(socket_, nullptr)->close();
  if (connected()) {
    state_ = State::idle;
    return open();
  }
  const bool first = data_directory_.empty();
  if (first && (cause.code() != ErrorCode::broker_unavailable || loop_.now() >= give_up_at_))
    return give_up(cause);
  if (loop_.now() >= give_up_at_) {
    return give_up(make_error(cause.code(), "gave up reconnecting after {} ms: {}",
                              options_.reconnect_timeout.count(), cause.what()));
  }
  later(backoff_, [this] { attempt(); });
  backoff_ = std::min(backoff_ * 2, longest_backoff);
}

void Connection::give_up(const Error& cause) {
  state_ = State::idle;
  for (const auto& [number, request] : std::exchange(pending_, {})) {
    request.done(with_outcome(cause, request.sent ? Outcome::unknown : Outcome::failed));
  }
  tell_observers([&](Observer& observer) { observer.on_gave_up(cause); });
}

Error Connection::unavailable(std::string_view reason) const {
  return make_error(ErrorCode::broker_unavailable, "cannot reach a Runnel broker at {}: {}",
                    broker_.to_string(), reason);
}

}  // namespace runnel
