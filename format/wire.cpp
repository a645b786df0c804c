#include "format/wire.h"

#include <fmt/core.h>
#include <runnel/format/record.h>

#include "format/unpacked_size.h"

namespace runnel::wire {
namespace {

constexpr std::size_t magic_bytes = 6;
constexpr std::size_t idle_buffer_bytes = std::size_t{512} << 10;
// No frame that encode() makes grows as much as this.
constexpr std::size_t max_growth = 32;
constexpr std::size_t max_unpacked_bytes = 4 * max_frame_bytes;

std::string_view guess_protocol(std::string_view start) {
  if (start.starts_with('\x16')) return "speaks TLS, not Runnel's protocol";
  for (const std::string_view word : {"GET ", "POST", "PUT ", "HEAD", "HTTP"}) {
    if (start.starts_with(word)) return "speaks HTTP, not Runnel's protocol";
  }
  return "does not speak Runnel's protocol";
}

}  // namespace

std::string encode(std::uint64_t request, Message message, std::size_t payload_bytes,
                   const BehalfT* behalf) {
  EnvelopeT envelope;
  envelope.request = request;
  envelope.body = std::move(message);
  envelope.payload_bytes = static_cast<std::uint32_t>(payload_bytes);
  if (behalf != nullptr) envelope.behalf = std::make_unique<BehalfT>(*behalf);
  flatbuffers::FlatBufferBuilder builder;
  builder.FinishSizePrefixed(Envelope::Pack(builder, &envelope));
  return {reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()};
}

void Decoder::feed(std::string_view bytes) {
  buffer_.erase(0, std::exchange(consumed_, 0));
  bytes.remove_prefix(fill_payload(bytes));
  if (buffer_.empty() && buffer_.capacity() > idle_buffer_bytes) buffer_.shrink_to_fit();
  buffer_.append(bytes);
}

std::size_t Decoder::fill_payload(std::string_view bytes) {
  const std::size_t count = bytes.copy(unfilled_.data(), unfilled_.size());
  unfilled_ = unfilled_.subspan(count);
  return count;
}

bool Decoder::take_preamble() {
  const std::string_view start = std::string_view{buffer_}.substr(0, preamble.size());
  if (!preamble.starts_with(start.substr(0, magic_bytes))) {
    throw Violation{std::string{guess_protocol(start)}};
  }
  if (start.size() < preamble.size()) return false;
  if (start != preamble) {
    const auto theirs = format::load<std::uint16_t>(start.data() + magic_bytes);
    const auto own = format::load<std::uint16_t>(preamble.data() + magic_bytes);
    throw Violation{fmt::format(
        "speaks version {} of Runnel's protocol, and this program version {}: upgrade {}", theirs,
        own, theirs < own ? "the other side" : "this program")};
  }
  consumed_ = preamble.size();
  greeted_ = true;
  return true;
}

const EnvelopeT* Decoder::peek() {
  if (!arriving_) arriving_ = take_envelope();
  return arriving_ ? &*arriving_ : nullptr;
}

std::optional<EnvelopeT> Decoder::next() {
  if (peek() == nullptr) return std::nullopt;
  if (const std::size_t size = arriving_->payload_bytes; size > 0 && !placed_) {
    const std::span<char> room =
        place_ && size <= max_payload_bytes ? place_(*arriving_) : std::span<char>{};
    if (room.size() < size) throw Violation{"sent bytes that were not asked for"};
    placed_ = true;
    unfilled_ = room.first(size);
    consumed_ += fill_payload(std::string_view{buffer_}.substr(consumed_));
  }
  if (!unfilled_.empty()) return std::nullopt;
  placed_ = false;
  return std::exchange(arriving_, std::nullopt);
}

std::optional<EnvelopeT> Decoder::take_envelope() {
  if (!greeted_ && !take_preamble()) return std::nullopt;
  const std::string_view rest = std::string_view{buffer_}.substr(consumed_);
  if (rest.size() < sizeof(std::uint32_t)) return std::nullopt;
  const std::size_t size = sizeof(std::uint32_t) + format::load<std::uint32_t>(rest.data());
  if (size > frame_limit_) {
    throw Violation{
        fmt::format("sent a frame of {} bytes, over the limit of {}", size, frame_limit_)};
  }
  if (rest.size() < size) return std::nullopt;
  consumed_ += size;

  // FlatBuffers reads fields in place, so the frame needs an aligned start.
  const std::vector<std::uint8_t> frame(rest.begin(), rest.begin() + static_cast<long>(size));
  flatbuffers::Verifier verifier{frame.data(), frame.size()};
  if (!VerifySizePrefixedEnvelopeBuffer(verifier)) throw Violation{"sent a malformed message"};
  const Envelope& packed = *GetSizePrefixedEnvelope(frame.data());
  if (const std::size_t budget = std::min(max_growth * size, max_unpacked_bytes);
      !UnpackedSize::fits(packed, budget)) {
    throw Violation{
        fmt::format("sent a frame of {} bytes that unpacks to more than {}", size, budget)};
  }
  EnvelopeT envelope;
  packed.UnPackTo(&envelope);
  if (envelope.body.value == nullptr) throw Violation{"sent a message of an unknown kind"};
  return envelope;
}

}  // namespace runnel::wire
