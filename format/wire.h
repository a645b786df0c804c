#pragma once

#include <wire_generated.h>

#include <chrono>
#include <functional>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

namespace runnel::wire {

/// "RUNNEL", then the protocol version in two bytes.
inline constexpr std::string_view preamble{"RUNNEL\2\0", 8};
inline constexpr std::size_t max_handshake_frame_bytes = std::size_t{8} << 10;
inline constexpr std::size_t max_frame_bytes = std::size_t{16} << 20;
/// A page of topics ends with the one that reaches this.
inline constexpr std::size_t partitions_per_page = 50'000;
/// How many flushes a writer may have sent and not seen answered.
inline constexpr std::uint64_t max_unanswered_flushes = 32;
/// The largest flush that a writer commits under its mandate.
inline constexpr std::uint64_t max_mandate_flush_bytes = std::uint64_t{64} << 10;
/// How many notifications of one partition a reader may have asked for and not received.
inline constexpr std::uint32_t max_credit = 512;
/// How long a batch stays in its file, once a reader that opens the files itself is told of it.
inline constexpr std::chrono::minutes file_hold{10};

inline constexpr std::size_t max_payload_bytes = std::size_t{2} << 20;
/// The most that a client's unanswered requests to the relay may cost together.
inline constexpr std::size_t relay_window_bytes = std::size_t{12} << 20;
constexpr std::size_t relay_cost(std::size_t bytes) { return bytes + (std::size_t{16} << 10); }

using Message = BodyUnion;

template <class T>
Message wrap(T body) {
  Message message;
  message.Set(std::move(body));
  return message;
}

/// The message's body if it is a T, else null.
template <class T>
T* get(Message& message) {
  return message.type == BodyUnionTraits<T>::enum_value ? static_cast<T*>(message.value) : nullptr;
}

std::string encode(std::uint64_t request, Message message, std::size_t payload_bytes = 0,
                   const BehalfT* behalf = nullptr);

/// The peer sent something that is not this protocol. The text completes "the peer ...".
struct Violation : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Cuts one connection's bytes into verified messages.
class Decoder {
 public:
  /// Gives the room for a message's payload. With too little, the payload is a Violation.
  using PlacePayload = std::function<std::span<char>(const EnvelopeT&)>;
  explicit Decoder(PlacePayload place = {}) : place_{std::move(place)} {}

  void feed(std::string_view bytes);
  /// The next message, if it has arrived with all of its payload. Throws Violation.
  std::optional<EnvelopeT> next();
  /// The next message, before its payload is given room. Null until it is here. Throws Violation.
  const EnvelopeT* peek();
  /// How much is still to come of a payload that has been given room.
  [[nodiscard]] std::size_t missing_payload_bytes() const { return unfilled_.size(); }
  /// Raises the frame limit, which stays small until the peer has proved itself.
  void trust() { frame_limit_ = max_frame_bytes; }

  void skip_preamble() { greeted_ = true; }

 private:
  bool take_preamble();
  std::optional<EnvelopeT> take_envelope();
  /// Returns how many of `bytes` belong to the payload.
  std::size_t fill_payload(std::string_view bytes);

  PlacePayload place_;
  std::optional<EnvelopeT> arriving_;
  bool placed_ = false;
  std::span<char> unfilled_;

  std::string buffer_;
  std::size_t consumed_ = 0;
  std::size_t frame_limit_ = max_handshake_frame_bytes;
  bool greeted_ = false;
};

}  // namespace runnel::wire
