#pragma once

#include <array>
#include <chrono>
#include <compare>
#include <cstdint>
#include <string>

namespace runnel {

/// A record's number within its partition.
using Offset = std::uint64_t;
using Timestamp = std::chrono::sys_time<std::chrono::nanoseconds>;

enum class SegmentId : std::uint64_t {};
enum class WriterId : std::uint64_t {};
/// A byte's place in a segment file.
enum class FilePosition : std::uint64_t {};

template <class Id>
  requires std::is_enum_v<Id>
constexpr auto raw(Id id) {
  return static_cast<std::underlying_type_t<Id>>(id);
}

constexpr FilePosition operator+(FilePosition position, std::uint64_t bytes) {
  return FilePosition{raw(position) + bytes};
}

struct Uuid {
  std::array<std::uint8_t, 16> bytes{};

  /// The version 5 UUID whose namespace is this one and whose name is `number` in decimal.
  [[nodiscard]] Uuid derive(std::uint64_t number) const;
  [[nodiscard]] std::string to_string() const;
  auto operator<=>(const Uuid&) const = default;
};

}  // namespace runnel
