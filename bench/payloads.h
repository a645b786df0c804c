#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <random>
#include <string>

namespace runnel::bench {

/// The value of record number N: the number, then a slice of fixed noise that depends on it. The
/// noise keeps a file system or a disk from compressing the data.
class Payloads {
 public:
  explicit Payloads(std::size_t bytes)
      : bytes_{bytes},

        noise_(bytes + slices, '\0'),
        scratch_(bytes, '\0') {
    std::minstd_rand random{
        1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): both ends need the same noise.
    std::ranges::generate(noise_, [&] { return static_cast<char>(random() >> 8); });
  }

  /// Good until the next call.
  std::string_view value(std::uint64_t number) {
    std::memcpy(scratch_.data(), &noise_[slice_of(number)], bytes_);
    std::memcpy(scratch_.data(), &number, stamp);
    return scratch_;
  }

  [[nodiscard]] bool matches(std::uint64_t number, std::string_view value) const {
    return value.size() == bytes_ && std::memcmp(value.data(), &number, stamp) == 0 &&
           std::memcmp(value.data() + stamp, noise_.data() + slice_of(number) + stamp,
                       bytes_ - stamp) == 0;
  }

 private:
  static constexpr std::size_t stamp = sizeof(std::uint64_t);
  static constexpr std::size_t slices = 16'384;
  static std::size_t slice_of(std::uint64_t number) { return number * 131 % slices; }

  std::size_t bytes_;

  std::string noise_;
  std::string scratch_;
};

}  // namespace runnel::bench
