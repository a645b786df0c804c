#pragma once

#include "stream/protocol/admission.h"
#include "stream/protocol/credentials.h"
#include "tests/support/raw_socket.h"

namespace runnel::test {

/// A connection that has been let in, and that sends and reads only what a test tells it to.
class RawClient {
 public:
  RawClient(const std::string& address, std::string_view token,
            wire::Purpose purpose = wire::Purpose::Direct, std::uint64_t id = random_id())
      : socket{RawSocket::connect(address)} {
    decoder_.trust();
    socket.send(std::string{wire::preamble} + wire::encode(0, wire::wrap(hello_of("", token))));
    const std::string proof = client_proof(token, transcript_of("", *next().body.AsChallenge()));
    socket.send(wire::encode(
        0, wire::wrap(wire::ProofT{.proof = proof, .client = id, .purpose = purpose})));
    if (next().body.AsWelcome() == nullptr) throw std::runtime_error{"the broker let no client in"};
  }

  /// Payloads are dropped. Throws if the broker closes the connection first.
  wire::EnvelopeT next() {
    while (true) {
      if (auto envelope = decoder_.next()) return std::move(*envelope);
      const std::string bytes = socket.receive();
      if (bytes.empty()) throw std::runtime_error{"the broker closed the connection"};
      decoder_.feed(bytes);
    }
  }

  /// Passes over pushes and pings.
  wire::Message next_answer() {
    while (true) {
      if (wire::EnvelopeT envelope = next(); envelope.request != 0) return std::move(envelope.body);
    }
  }

  template <class Request>
  wire::Message ask(Request request) {
    socket.send(wire::encode(1, wire::wrap(std::move(request))));
    return next_answer();
  }

  RawSocket socket;

 private:
  wire::Decoder decoder_{[room = std::string{}](const wire::EnvelopeT& answer) mutable {
    room.resize(answer.payload_bytes);
    return std::span<char>{room};
  }};
};

}  // namespace runnel::test
