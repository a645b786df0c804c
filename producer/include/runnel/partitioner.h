#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace runnel {

/// Picks a partition below `count` for a key. It runs on the writing threads, perhaps on several
/// at once.
using Partitioner = std::function<std::uint32_t(std::string_view key, std::uint32_t count)>;

/// The partition that Kafka's Java client picks for these key bytes.
std::uint32_t murmur2_partition(std::string_view key, std::uint32_t count);

/// abs(Java's String.hashCode()) % count, with the abs taken in 64 bits. The key must be UTF-8.
std::uint32_t java_hashcode_partition(std::string_view key, std::uint32_t count);

}  // namespace runnel
