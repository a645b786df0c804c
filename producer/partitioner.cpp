#include <runnel/format/record.h>
#include <runnel/partitioner.h>

#include <cstdlib>

#include "stream/base/errors.h"
#include "stream/base/names.h"

namespace runnel {

// MurmurHash2 with Kafka's seed. No packaged library offers this variant on its own.
std::uint32_t murmur2_partition(std::string_view key, std::uint32_t count) {
  constexpr std::uint32_t multiplier = 0x5bd1e995;
  std::uint32_t hash = 0x9747b28c ^ static_cast<std::uint32_t>(key.size());
  for (; key.size() >= 4; key.remove_prefix(4)) {
    const std::uint32_t word = format::load<std::uint32_t>(key.data()) * multiplier;
    hash = (hash * multiplier) ^ ((word ^ (word >> 24)) * multiplier);
  }
  if (!key.empty()) {
    std::uint32_t tail = 0;
    std::memcpy(&tail, key.data(), key.size());
    hash = (hash ^ tail) * multiplier;
  }
  hash = (hash ^ (hash >> 13)) * multiplier;
  return ((hash ^ (hash >> 15)) & 0x7fffffff) % count;
}

std::uint32_t java_hashcode_partition(std::string_view key, std::uint32_t count) {
  std::uint32_t hash = 0;
  const auto add_unit = [&hash](std::uint32_t unit) { hash = hash * 31 + unit; };
  for (std::string_view rest = key; !rest.empty();) {
    const auto character = take_code_point(rest);
    if (!character) {
      throw make_error(ErrorCode::invalid_argument,
                       "the key {} is not UTF-8, so it has no Java hash code", quote(key));
    }
    if (*character < 0x10000) {
      add_unit(*character);
    } else {
      add_unit(0xd800 + ((*character - 0x10000) >> 10));
      add_unit(0xdc00 + (*character & 0x3ff));
    }
  }
  return static_cast<std::uint32_t>(std::abs(std::int64_t{static_cast<std::int32_t>(hash)}) %
                                    count);
}

}  // namespace runnel
