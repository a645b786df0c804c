#pragma once

#include <unordered_map>

#include "broker/common/config.h"
#include "broker/common/model.h"
#include "stream/protocol/messages.h"

namespace runnel::broker {

/// It does not say whether the user exists.
inline Error wrong_token() {
  return {ErrorCode::access_denied,
          "wrong token: it has ended, its user is deleted, or it is another broker's"};
}

/// The broker's connections: framing, the handshake and time-outs.
class Sessions {
 public:
  class Handler {
   public:
    virtual ~Handler() = default;
    virtual void on_request(ClientId client, wire::EnvelopeT& request) = 0;
    /// Throws access_denied unless there is such a token.
    virtual Caller identify(const wire::HelloT& /*hello*/) { throw wrong_token(); }
    virtual void on_client_joined(const Caller& /*caller*/, const wire::ProofT& /*proof*/) {}
    virtual void on_client_gone(ClientId client) = 0;
    /// It then turns everyone away, which is not worth a warning.
    [[nodiscard]] virtual bool is_standing_by() const { return false; }
    /// A client has proved itself. Throws to refuse it, or returns false if it has moved the
    /// socket.
    virtual bool admit(Socket& /*socket*/, const Caller& /*caller*/,
                       const wire::ProofT& /*proof*/) {
      return true;
    }
    /// Asked, perhaps more than once, before a request is taken in. False holds it and all behind
    /// it back until resume().
    virtual bool may_begin(ClientId /*client*/, const wire::EnvelopeT& /*request*/) { return true; }
    /// Room for the bytes that come with the client's next request.
    virtual std::span<char> place_payload(ClientId /*client*/, std::size_t /*bytes*/) { return {}; }
  };

  Sessions(const Config& config, Handler& handler) : config_{config}, handler_{handler} {}

  void accept(std::shared_ptr<Socket> socket);
  /// Takes a connection whose proof another Sessions has checked, and welcomes it.
  void adopt(std::shared_ptr<Socket> socket, const Caller& caller, const wire::ProofT& proof);
  /// Goes on with a client's requests, after may_begin() has held them back.
  void resume(ClientId client);
  /// As Socket::send(). Does nothing if the client is not connected.
  void send(ClientId client, std::string_view frames, std::shared_ptr<const void> owner = nullptr);
  /// Whether a client may be given more, when `held_bytes` wait for it outside its socket. Once
  /// that is false, nothing more is sent to it or taken from it, and the next tick closes it.
  bool has_room(ClientId client, std::size_t held_bytes);
  [[nodiscard]] bool is_connected(ClientId client) const { return by_client_.contains(client); }
  [[nodiscard]] std::string peer(ClientId client) const {
    return sessions_.at(by_client_.at(client)).socket->peer();
  }
  [[nodiscard]] const Caller& caller(ClientId client) const {
    return sessions_.at(by_client_.at(client)).caller;
  }
  [[nodiscard]] std::uint64_t refusals() const { return refusals_; }
  /// Closes connections that are silent, stuck in the handshake, or do not read.
  void tick();
  void close_those_of(const ChoiceOfCallers& chosen);
  /// Closes every connection without telling the handler.
  void close_all();

 private:
  struct Session {
    std::shared_ptr<Socket> socket;
    wire::Decoder decoder;
    wire::HelloT hello;
    /// Empty until the client has said hello.
    std::string transcript;
    Caller caller;
    ClientId client = nobody;
    std::uint64_t attempt = 0;
    std::int64_t silent_ticks = 0;
    /// The bytes given to the socket, and how many of them had left it at the last tick.
    std::int64_t sent_bytes = 0;
    std::int64_t departed_bytes = 0;
    /// For how long bytes have waited and none has left.
    std::int64_t clogged_ticks = 0;
    bool held_back = false;
    bool for_files = false;
    bool overflowed = false;
  };

  std::uint64_t open(std::shared_ptr<Socket> socket);
  void receive(std::uint64_t id, std::string_view bytes);
  void take_requests(std::uint64_t id);
  /// Returns whether there was a whole message to take.
  bool take_request(std::uint64_t id, Session& session);
  void ping(Session& session);
  void tick_line_for_files(Session& session);
  void shake_hands(std::uint64_t id, Session& session, const wire::Message& message);
  void challenge(Session& session, const wire::HelloT& hello);
  void check_proof(std::uint64_t id, Session& session, wire::ProofT proof);
  void admit(std::uint64_t id, Session& session, const wire::ProofT& proof);
  void warn(const Session& session, const Error& error);
  void refuse(std::uint64_t id, const Error& error);
  void close(std::uint64_t id);

  const Config& config_;
  Handler& handler_;
  std::unordered_map<std::uint64_t, Session> sessions_;
  std::unordered_map<ClientId, std::uint64_t> by_client_;
  std::unordered_map<UserId, std::uint64_t> counts_by_user_;
  std::uint64_t last_id_ = 0;
  int refusals_this_tick_ = 0;
  std::uint64_t refusals_ = 0;
};

}  // namespace runnel::broker
