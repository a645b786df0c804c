#pragma once

#include <runnel/format/record.h>

#include <boost/endian/conversion.hpp>
#include <string>

#include "gateway/kafka/wire/status.h"

// Kafka's numbers: big-endian, or of variable length.
namespace runnel::kafka {

template <class T>
char* put_number(char* to, T number) {
  return format::store(to, boost::endian::native_to_big(number));
}

inline constexpr std::size_t longest_varint = 10;

inline char* put_unsigned(char* to, std::uint64_t number) {
  for (; number >= 0x80; number >>= 7) *to++ = static_cast<char>(number | 0x80);
  *to++ = static_cast<char>(number);
  return to;
}

inline std::uint64_t zigzag(std::int64_t number) {
  return static_cast<std::uint64_t>(number) << 1 ^ static_cast<std::uint64_t>(number >> 63);
}
inline char* put_signed(char* to, std::int64_t number) { return put_unsigned(to, zigzag(number)); }
inline std::size_t size_of_signed(std::int64_t number) {
  return (std::bit_width(zigzag(number) | 1) + 6) / 7;
}

/// Each call throws Malformed rather than read past the end.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_{bytes} {}

  [[nodiscard]] std::string_view rest() const { return rest_; }

  std::string_view take(std::uint64_t size) {
    if (size > rest_.size()) throw Malformed{"it ends too soon"};
    const std::string_view taken{rest_.data(), size};
    rest_.remove_prefix(size);
    return taken;
  }

  template <class T>
  T number() {
    return boost::endian::big_to_native(format::load<T>(take(sizeof(T)).data()));
  }

  std::uint64_t unsigned_number() {
    std::uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = number<std::uint8_t>();
      value |= std::uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return value;
    }
    throw Malformed{"it has a number that does not end"};
  }

  std::int64_t signed_number() {
    const std::uint64_t value = unsigned_number();
    return static_cast<std::int64_t>(value >> 1 ^ -(value & 1));
  }

 private:
  std::string_view rest_;
};

}  // namespace runnel::kafka
