#pragma once

#include <runnel/client_options.h>

#include <map>

#include "stream/io/tls.h"
#include "stream/protocol/messages.h"

namespace runnel {

/// A client's line to the broker: handshake, heartbeats, requests and reconnecting. It is used on
/// its loop's thread, runs no callback inside a call, and must outlive the loop's last task.
class Channel {
 public:
  class Observer {
   public:
    virtual ~Observer() = default;
    /// Runs after each handshake. What it sends goes ahead of the requests that are resent.
    virtual void on_connected() {}
    virtual void on_push(wire::Message& /*message*/) {}
    /// The time to reconnect is over. The next open() or call() starts trying again.
    virtual void on_gave_up(const Error& /*error*/) {}
  };

  /// Plain bytes that go with a request, and room for those that come with its answer. The
  /// request's callback must keep both alive.
  struct Payload {
    std::span<const char> out;
    std::span<char> in;
  };

  /// It tries the brokers in turn, until it finds the one that leads. From then on it takes only
  /// brokers of that store.
  Channel(EventLoop& loop, std::vector<Address> brokers, ClientOptions options);
  struct ForFiles {};
  /// A client's second connection, to the relay.
  Channel(const Channel& main, ForFiles);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  virtual ~Channel() = default;

  /// The latest observer hears of an event first.
  void observe(std::weak_ptr<Observer> observer);
  /// Starts connecting, unless that is under way or done. A first connection gives up soon.
  void open();

  /// Closes the connection, and fails the requests. The next open() or call() connects again.
  void hang_up(const Error& cause);
  /// Moves a second connection to the broker that `main` has found.
  void follow(const Channel& main);

  using RequestId = std::uint64_t;

  /// Sends a request, again after each reconnect, until it is answered or the client gives up.
  template <class Reply = wire::DoneT, class Request>
  RequestId call(Request request, std::type_identity_t<std::function<void(Result<Reply>)>> done,
                 Payload payload = {}, const wire::BehalfT* behalf = nullptr) {
    return enqueue(
        wire::wrap(std::move(request)), payload, behalf,
        [done = std::move(done)](Result<wire::Message> answer) {
          if (!answer) return done(tl::unexpected{answer.error()});
          if (auto* reply = wire::get<Reply>(answer.value())) return done(std::move(*reply));
          done(tl::unexpected{Error{ErrorCode::protocol, "the broker gave the wrong kind of answer",
                                    Outcome::unknown}});
        });
  }

  /// The request is not sent again, and its callback may never run.
  void withdraw(RequestId request);
  /// For a request that must not take effect twice. If its connection is lost after it was sent, it
  /// fails with an unknown outcome.
  void never_resend(RequestId request);

  /// Sends a message that needs no answer, if there is a connection now.
  void tell(wire::Message message);

  [[nodiscard]] bool connected() const { return state_ == State::ready; }

  /// From the first handshake on.
  [[nodiscard]] const ConnectionInfo& info() const { return info_; }
  [[nodiscard]] const ClientOptions& options() const { return options_; }
  /// The one that it is connected to, or is trying.
  [[nodiscard]] const Address& broker() const { return brokers_[current_]; }
  [[nodiscard]] EventLoop& loop() const { return loop_; }

 private:
  /// Runs after each handshake, ahead of the observers.
  virtual void on_admitted() {}

  enum class State : std::uint8_t { idle, connecting, ready };
  using Answered = std::function<void(Result<wire::Message>)>;
  struct Pending {
    std::string frame;
    Payload payload;
    /// Shared with a socket that is still sending the payload.
    std::shared_ptr<Answered> done;
    int sends = 0;
    bool withdrawn = false;
    bool may_be_resent = true;
  };

  RequestId enqueue(wire::Message request, Payload payload, const wire::BehalfT* behalf,
                    Answered done);
  void transmit(Pending& request);
  void attempt();
  void read_credentials_again();
  void greet(std::shared_ptr<Socket> socket);
  void receive(std::string_view bytes);
  void shake_hands(wire::Message& message);
  void tie_to_store(const wire::WelcomeT& welcome);
  void prove(const wire::ChallengeT& challenge);
  void become_ready(Duration session_timeout);
  void deliver(wire::EnvelopeT& envelope);
  void send_again_soon(RequestId request);
  void beat();
  void drop(const Error& cause);
  void fail_unrepeatable(const Error& cause);
  void give_up(const Error& cause);
  [[nodiscard]] Error summed_up(const Error& last_cause) const;
  [[nodiscard]] std::size_t choices() const { return for_files_ ? 1 : brokers_.size(); }
  void later(Duration delay, Task task);
  void tell_observers(const std::function<void(Observer&)>& event);
  [[nodiscard]] Error unavailable(std::string_view reason,
                                  ErrorCode code = ErrorCode::broker_unavailable) const;

  EventLoop& loop_;
  std::vector<Address> brokers_;
  std::size_t current_ = 0;
  ClientOptions options_;
  std::filesystem::path token_file_;
  std::filesystem::path authorities_file_;
  std::optional<Tls> tls_;
  std::uint64_t client_id_;
  bool for_files_ = false;
  std::vector<std::weak_ptr<Observer>> observers_;
  std::map<std::uint64_t, Pending> pending_;
  std::uint64_t last_request_ = 0;

  State state_ = State::idle;
  /// Grows whenever a socket is given up, which voids its timers and callbacks.
  std::uint64_t attempt_ = 0;
  std::shared_ptr<Socket> socket_;
  wire::Decoder decoder_;
  std::string nonce_;
  /// Set once the broker has proved itself on this socket.
  std::optional<ConnectionInfo> offered_;
  std::string offered_run_;
  bool has_connected_ = false;
  bool is_refused_ = false;
  ConnectionInfo info_;
  Instant opened_at_;
  Instant give_up_at_;
  /// Why each broker has failed, since the first was last tried.
  std::vector<std::string> causes_;
  Duration backoff_{};
  Duration beat_interval_{};
  int silent_beats_ = 0;
};

}  // namespace runnel
