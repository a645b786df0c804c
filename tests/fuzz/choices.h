#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace runnel::fuzz {

/// Reads a fuzzer's input as a row of choices. Past its end, each is the first alternative.
class Choices {
 public:
  explicit Choices(std::span<const std::uint8_t> input) : input_{input} {}

  [[nodiscard]] bool used_up() const { return input_.empty(); }

  std::uint32_t below(std::size_t bound) {
    if (input_.empty()) return 0;
    const std::uint8_t byte = input_.front();
    input_ = input_.subspan(1);
    return static_cast<std::uint32_t>(byte % bound);
  }
  bool flag() { return below(2) == 1; }
  bool rarely() { return below(16) == 15; }

  template <class Items>
  auto one_of(const Items& items) {
    return items.empty() ? typename Items::value_type{} : items[below(items.size())];
  }

  /// Mostly `right`, and sometimes a neighbour of it or a number at the edge of a range.
  template <class Number>
  Number about(Number right) {
    if (!rarely()) return right;
    const auto wide = static_cast<std::uint64_t>(right);
    return static_cast<Number>(
        one_of(std::array<std::uint64_t, 10>{0, 1, wide - 1, wide + 1, INT32_MAX, UINT32_MAX,
                                             1ULL << 32, INT64_MAX, 1ULL << 63, UINT64_MAX}));
  }

  /// Up to `most` results of `make`.
  template <class Make>
  auto some(std::size_t most, Make make) {
    std::vector<decltype(make())> items;
    for (std::size_t left = below(most + 1); left > 0; --left) items.push_back(make());
    return items;
  }

 private:
  std::span<const std::uint8_t> input_;
};

}  // namespace runnel::fuzz
