#pragma once

#include <chrono>
#include <cstdint>

/// `using namespace runnel::literals;` gives 64_KiB, 1_MiB, 1_GiB, and the standard's 10ms.
namespace runnel::inline literals {

using namespace std::chrono_literals;

constexpr std::uint64_t operator""_KiB(unsigned long long count) { return count << 10; }
constexpr std::uint64_t operator""_MiB(unsigned long long count) { return count << 20; }
constexpr std::uint64_t operator""_GiB(unsigned long long count) { return count << 30; }

}  // namespace runnel::inline literals
