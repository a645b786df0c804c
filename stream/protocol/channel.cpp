#include "stream/protocol/channel.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <unistd.h>

#include "stream/base/logging.h"
#include "stream/base/names.h"
#include "stream/protocol/admission.h"
#include "stream/protocol/credentials.h"
#include "stream/protocol/store_tie.h"

namespace runnel {
namespace {

constexpr Duration handshake_timeout = 5s;
// For a broker that was started a moment before its client.
constexpr std::chrono::milliseconds start_up_grace = 2s;
// Any more could overflow the clock.
constexpr std::chrono::milliseconds for_ever = std::chrono::years{100};
constexpr Duration first_backoff = 5ms;
constexpr Duration longest_backoff = 250ms;
constexpr Duration fetch_pause = 20ms;
constexpr int beats_per_timeout = 4;

/// A path that outlasts a change of directory. Empty for what can be read only once, like a pipe.
std::filesystem::path to_read_again(const std::filesystem::path& path) {
  std::error_code error;
  return is_regular_file(path, error) ? absolute(path, error) : std::filesystem::path{};
}

}  // namespace

Channel::Channel(EventLoop& loop, std::vector<Address> brokers, ClientOptions options)
    : loop_{loop},
      brokers_{std::move(brokers)},
      options_{complete_options(std::move(options), brokers_)},
      token_file_{to_read_again(options_.token_file)},
      authorities_file_{to_read_again(options_.tls_ca)},
      client_id_{random_id()} {
  if (options_.encryption == Encryption::tls) tls_ = Tls::client(options_.tls_ca);
}

Channel::Channel(const Channel& main, ForFiles)
    : loop_{main.loop_},
      brokers_{main.brokers_},
      current_{main.current_},
      options_{main.options_},
      token_file_{main.token_file_},
      authorities_file_{main.authorities_file_},
      tls_{main.tls_},
      client_id_{main.client_id_},
      for_files_{true},
      has_connected_{true} {}

void Channel::observe(std::weak_ptr<Observer> observer) {
  std::erase_if(observers_, [](const auto& old) { return old.expired(); });
  observers_.insert(observers_.begin(), std::move(observer));
}

void Channel::tell_observers(const std::function<void(Observer&)>& event) {
  for (const auto& weak : std::vector{observers_}) {
    if (const auto observer = weak.lock()) event(*observer);
  }
}

void Channel::open() {
  if (state_ != State::idle) return;
  state_ = State::connecting;
  const std::chrono::milliseconds cap = has_connected_ ? for_ever : start_up_grace;
  opened_at_ = loop_.now();
  give_up_at_ = opened_at_ + std::min(options_.reconnect_timeout, cap);
  backoff_ = first_backoff;
  causes_.clear();
  attempt();
}

void Channel::hang_up(const Error& cause) {
  ++attempt_;
  if (socket_) std::exchange(socket_, nullptr)->close();
  give_up(cause);
}

void Channel::follow(const Channel& main) {
  if (std::exchange(current_, main.current_) == current_ || state_ == State::idle) return;
  backoff_ = first_backoff;
  drop(unavailable("it has just taken the lead"));
}

Channel::RequestId Channel::enqueue(wire::Message request, Payload payload,
                                    const wire::BehalfT* behalf, Answered done) {
  const std::uint64_t number = ++last_request_;
  std::string frame = wire::encode(number, std::move(request), payload.out.size(), behalf);
  if (frame.size() > wire::max_frame_bytes) {
    loop_.post([done = std::move(done), size = frame.size()] {
      done(tl::unexpected{make_error(ErrorCode::limit_exceeded,
                                     "a request of {} bytes is over the limit of {}", size,
                                     wire::max_frame_bytes)});
    });
    return number;
  }
  Pending& pending =
      pending_[number] = {std::move(frame), payload, std::make_shared<Answered>(std::move(done))};
  if (connected()) transmit(pending);
  open();
  return number;
}

void Channel::transmit(Pending& request) {
  const std::span<const char> payload = request.payload.out;
  socket_->send(request.frame);
  if (!payload.empty()) socket_->send({payload.data(), payload.size()}, request.done);
  ++request.sends;
}

void Channel::withdraw(RequestId request) {
  if (const auto found = pending_.find(request); found != pending_.end())
    found->second.withdrawn = true;
}

void Channel::never_resend(RequestId request) {
  if (const auto found = pending_.find(request); found != pending_.end())
    found->second.may_be_resent = false;
}

void Channel::fail_unrepeatable(const Error& cause) {
  std::erase_if(pending_, [&](const auto& entry) {
    const Pending& request = entry.second;
    if (request.may_be_resent || request.sends == 0) return false;
    loop_.post([done = request.done, cause] {
      (*done)(tl::unexpected{with_outcome(cause, Outcome::unknown)});
    });
    return true;
  });
}

void Channel::tell(wire::Message message) {
  if (connected()) socket_->send(wire::encode(0, std::move(message)));
}

void Channel::later(Duration delay, Task task) {
  loop_.after(delay, [this, attempt = attempt_, task = std::move(task)] {
    if (attempt == attempt_) task();
  });
}

void Channel::attempt() {
  Duration patience = has_connected_
                          ? std::clamp<Duration>(give_up_at_ - loop_.now(), 1s, handshake_timeout)
                          : handshake_timeout;
  // A silent broker must not keep a client from the others for long, and a slow one gets its time.
  if (choices() > 1) patience = std::min(patience, 1s + (loop_.now() - opened_at_) / 4);
  later(patience, [this] {
    if (!connected()) drop(unavailable("it does not answer"));
  });
  loop_.connect(broker(), [this, attempt = attempt_](Result<std::shared_ptr<Socket>> result) {
    if (attempt != attempt_) return;
    if (!result) return drop(unavailable(result.error().what()));
    greet(result.value());
  });
}

// The broker may have come back with a new token or certificate. If a file has gone or is half
// written, what it last held may still be right.
void Channel::read_credentials_again() {
  const auto if_usable = [](const std::filesystem::path& file, const Task& read) {
    try {
      if (!file.empty()) read();
    } catch (const Error&) {
      return;
    }
  };
  if_usable(token_file_, [this] { options_.token = given_token(token_file_); });
  if (tls_) if_usable(authorities_file_, [this] { tls_ = Tls::client(authorities_file_); });
}

void Channel::greet(std::shared_ptr<Socket> socket) {
  if (has_connected_) read_credentials_again();
  socket_ = tls_ ? tls_->connect(std::move(socket), broker().host) : std::move(socket);
  decoder_ = wire::Decoder{[this](const wire::EnvelopeT& answer) {
    const auto found = pending_.find(answer.request);
    return connected() && found != pending_.end() ? found->second.payload.in : std::span<char>{};
  }};
  nonce_ = random_secret();
  offered_.reset();
  socket_->start([this](std::string_view bytes) { receive(bytes); },
                 [this](const Error& cause) { drop(unavailable(cause.what(), cause.code())); });
  wire::HelloT hello = hello_of(nonce_, options_.token);
  hello.last_run = options_.store_tie->last_run().id;
  socket_->send(std::string{wire::preamble} + wire::encode(0, wire::wrap(std::move(hello))));
}

void Channel::receive(std::string_view bytes) {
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
    drop(make_error(ErrorCode::protocol, "the service at {} {}", broker().to_string(),
                    violation.what()));
  } catch (const Error& error) {
    drop(error);
  }
}

void Channel::shake_hands(wire::Message& message) {
  if (const auto* failure = message.AsFailure()) {
    // A user's token that has ended does not come back, and its file has just been read again.
    is_refused_ = ErrorCode{failure->code} == ErrorCode::access_denied &&
                  user_of_token(options_.token) != admin_name;
    if (choices() == 1) throw from_wire(*failure);
    // With a standby there, a first connection waits for a take-over as a later one would.
    give_up_at_ = opened_at_ + std::min(options_.reconnect_timeout, for_ever);
    throw make_error(ErrorCode{failure->code}, "at {}, {}", broker().to_string(), failure->message);
  }
  if (const auto* challenge = message.AsChallenge()) return prove(*challenge);
  const auto* welcome = message.AsWelcome();
  if (welcome == nullptr || !offered_) throw wire::Violation{"broke off the handshake"};
  tie_to_store(*welcome);
  offered_->has_cold_store = welcome->has_cold_store;
  become_ready(std::chrono::milliseconds{welcome->session_timeout_ms});
}

void Channel::tie_to_store(const wire::WelcomeT& welcome) {
  const StoreTie::Run last = options_.store_tie->last_run();
  // No store goes back to a Runnel that does not check.
  if (last.is_remembered && !welcome.checks_last_run && last.id != offered_run_)
    throw unavailable(another_store);
  // A client that has just begun has nothing else to go by.
  if (last.id.empty() && current_ > 0 && welcome.has_no_standby) {
    log(LogLevel::warning,
        "using the broker at {}, which has no standby: if {} is another broker, it has another "
        "store",
        broker().to_string(), brokers_.front().to_string());
  }
  options_.store_tie->reach({offered_run_, welcome.checks_last_run});
}

void Channel::prove(const wire::ChallengeT& challenge) {
  const Admission admission = answer_challenge(challenge, nonce_, options_, broker(), loop_.disk());
  offered_ = admission.info;
  offered_run_ = challenge.run_id;
  decoder_.trust();
  const auto purpose =
      offered_->access == Access::direct ? wire::Purpose::Direct : wire::Purpose::Relayed;
  socket_->send(wire::encode(
      0, wire::wrap(wire::ProofT{.proof = admission.proof,
                                 .client = client_id_,
                                 .attempt = attempt_,
                                 .purpose = for_files_ ? wire::Purpose::Files : purpose,
                                 .name = options_.name.substr(0, max_client_name_bytes),
                                 .host = options_.host.substr(0, max_client_name_bytes),
                                 .pid = static_cast<std::uint32_t>(::getpid())})));
}

void Channel::become_ready(Duration session_timeout) {
  state_ = State::ready;
  has_connected_ = true;
  info_ = *offered_;
  // A client keeps the access that it got first.
  options_.access = info_.access;
  beat_interval_ = session_timeout / beats_per_timeout;
  later(beat_interval_, [this] { beat(); });
  std::erase_if(pending_, [](const auto& entry) { return entry.second.withdrawn; });
  const std::uint64_t last_to_resend = last_request_;
  on_admitted();
  tell_observers([](Observer& observer) { observer.on_connected(); });
  for (auto& [number, request] : pending_) {
    if (number > last_to_resend) break;
    transmit(request);
  }
}

void Channel::deliver(wire::EnvelopeT& envelope) {
  if (envelope.request == 0) {
    if (envelope.body.AsPing() != nullptr) return;
    return tell_observers([&](Observer& observer) { observer.on_push(envelope.body); });
  }
  if (const auto* failure = envelope.body.AsFailure();
      failure != nullptr && ErrorCode{failure->code} == ErrorCode::not_fetched && !for_files_)
    return send_again_soon(envelope.request);
  const auto request = pending_.extract(envelope.request);
  if (!request) throw wire::Violation{"answered a request that was not made"};
  if (auto* failure = envelope.body.AsFailure()) {
    // It may have been carried out before the right was taken away.
    if (request.mapped().sends > 1 && ErrorCode{failure->code} == ErrorCode::access_denied)
      failure->outcome_unknown = true;
    return (*request.mapped().done)(tl::unexpected{from_wire(*failure)});
  }
  (*request.mapped().done)(std::move(envelope.body));
}

void Channel::send_again_soon(RequestId request) {
  const auto refused = pending_.find(request);
  if (refused == pending_.end()) throw wire::Violation{"answered a request that was not made"};
  --refused->second.sends;
  later(fetch_pause, [this, request] {
    const auto found = pending_.find(request);
    if (found == pending_.end()) return;
    found->second.withdrawn ? void(pending_.erase(found)) : transmit(found->second);
  });
}

// Beats are counted, not timed, so a pause of this process does not look like the broker's silence.
void Channel::beat() {
  if (++silent_beats_ > beats_per_timeout) return drop(unavailable("it does not answer"));
  tell(wire::wrap(wire::PingT{}));
  later(beat_interval_, [this] { beat(); });
}

void Channel::drop(const Error& cause) {
  ++attempt_;
  if (socket_) std::exchange(socket_, nullptr)->close();
  fail_unrepeatable(cause);
  if (is_refused_ || (!has_connected_ && cause.code() != ErrorCode::broker_unavailable))
    return give_up(cause);
  if (choices() > 1) current_ = (current_ + 1) % brokers_.size();
  if (connected()) {
    state_ = State::idle;
    return open();
  }
  causes_.emplace_back(cause.what());
  if (causes_.size() < choices()) return later({}, [this] { attempt(); });
  if (loop_.now() >= give_up_at_) return give_up(summed_up(cause));
  causes_.clear();
  later(backoff_, [this] { attempt(); });
  backoff_ = std::min(backoff_ * 2, longest_backoff);
}

Error Channel::summed_up(const Error& last_cause) const {
  const std::string causes =
      fmt::format("{}{}", choices() > 1 ? "no broker leads: " : "", fmt::join(causes_, "; "));
  if (!has_connected_) return {last_cause.code(), causes};
  return make_error(last_cause.code(), "gave up reconnecting after {} ms: {}",
                    options_.reconnect_timeout.count(), causes);
}

void Channel::give_up(const Error& cause) {
  state_ = State::idle;
  is_refused_ = false;
  for (const auto& [number, request] : std::exchange(pending_, {})) {
    const Outcome outcome = request.sends > 0 ? Outcome::unknown : Outcome::failed;
    (*request.done)(tl::unexpected{with_outcome(cause, outcome)});
  }
  tell_observers([&](Observer& observer) { observer.on_gave_up(cause); });
}

Error Channel::unavailable(std::string_view reason, ErrorCode code) const {
  return make_error(code, "cannot reach a Runnel broker at {}: {}", broker().to_string(), reason);
}

}  // namespace runnel
