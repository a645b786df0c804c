#pragma once

#include <unordered_map>

#include "broker/context.h"

namespace runnel::broker {

/// The broker's connections: framing, the handshake and time-outs.
class Sessions {
 public:
  class Handler {
   public:
    virtual ~Handler() = default;
    virtual void on_request(ClientId client, wire::EnvelopeT& request) = 0;
    virtual void on_client_gone(ClientId client) = 0;
    /// Why nobody can be let in now, if that is so.
    [[nodiscard]] virtual Status refusal() const = 0;
  };

  Sessions(const Config& config, Handler& handler) : config_{config}, handler_{handler} {}

  void accept(std::shared_ptr<Socket> socket);
  /// Does nothing if the client is not connected.
  void send(ClientId client, std::string_view frames);
  [[nodiscard]] bool is_connected(ClientId client) const { return by_client_.contains(client); }
  /// Closes connections that are silent, stuck in the handshake, or do not read.
  void tick();
  /// Closes every connection without telling the handler.
  void close_all();

 private:
  struct Session {
    std::shared_ptr<Socket> socket;
    wire::Decoder decoder;
    /// Empty until the client has said hello.
    std::string expected_proof;
    ClientId client = nobody;
    std::uint64_t attempt = 0;
    std::int64_t silent_ticks = 0;
    bool overflowed = false;
  };

  void receive(std::uint64_t id, std::string_view bytes);
  void shake_hands(std::uint64_t id, Session& session, const wire::Message& message);
  void challenge(Session& session, const wire::HelloT& hello) const;
  void admit(std::uint64_t id, Session& session, const wire::ProofT& proof);
  void refuse(std::uint64_t id, const Error& error);
  void close(std::uint64_t id);

  const Config& config_;
  Handler& handler_;
  std::unordered_map<std::uint64_t, Session> sessions_;
  std::unordered_map<ClientId, std::uint64_t> by_client_;
  std::uint64_t last_id_ = 0;
  int refusals_this_tick_ = 0;
};

}  // namespace runnel::broker
