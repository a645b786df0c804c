#include "stream/base/random.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/random.h>

#include <bit>

#include "stream/base/errors.h"

namespace runnel {
namespace {

template <std::size_t Size>
std::array<std::uint8_t, Size> random_bytes() {
  std::array<std::uint8_t, Size> bytes{};
  if (::getentropy(bytes.data(), Size) != 0) {
    throw make_error(ErrorCode::io_error, "cannot get random bytes: {}", errno_text(errno));
  }
  return bytes;
}

}  // namespace

std::string random_secret() { return fmt::format("{:02x}", fmt::join(random_bytes<32>(), "")); }

std::uint64_t random_id() { return (std::bit_cast<std::uint64_t>(random_bytes<8>()) >> 1) | 1; }

Uuid random_uuid() {
  Uuid id{random_bytes<16>()};
  id.bytes[6] = (id.bytes[6] & 0x0f) | 0x40;  // version 4
  id.bytes[8] = (id.bytes[8] & 0x3f) | 0x80;
  return id;
}

}  // namespace runnel
