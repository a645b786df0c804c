#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

namespace runnel {

/// Counts the runs of a branch that ordinary use seldom takes. All those of a program are in one
/// list, so the simulation can fail if it never reaches one.
struct RarePath {
  explicit RarePath(const char* text) noexcept : name{text}, next{first} { first = this; }

  static inline constinit const RarePath* first = nullptr;
  const char* name;
  const RarePath* next;
  std::atomic<std::uint64_t> runs = 0;
};

template <std::size_t Size>
struct RarePathName {
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): that is what a literal is.
  consteval RarePathName(const char (&literal)[Size]) { std::copy_n(literal, Size, text.begin()); }
  std::array<char, Size> text{};
};

template <RarePathName Name>
inline RarePath rare_path_named{Name.text.data()};

template <RarePathName Name>
void rare_path() {
  rare_path_named<Name>.runs.fetch_add(1, std::memory_order_relaxed);
}

}  // namespace runnel
