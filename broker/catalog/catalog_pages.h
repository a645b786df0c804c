#pragma once

#include <array>
#include <cstdint>
#include <span>

// The bytes of the catalog's pages, and of the frames that hold them in SQLite's log, which
// https://sqlite.org/fileformat2.html#walformat specifies. No I/O.
namespace runnel::broker {

/// Pages are small, because each commit writes three whole pages for a few dozen bytes.
inline constexpr int page_bytes = 1024;

/// A database must leave this much of each page unused.
inline constexpr int page_checksum_bytes = 8;

/// SQLite puts its locks in this page, and never writes it.
inline constexpr std::int64_t lock_page = (1 << 30) / page_bytes;

using Page = std::array<char, page_bytes>;

/// Puts the checksum at the page's end. `index` counts from 0.
void seal_page(std::span<char, page_bytes> page, std::int64_t index);
bool is_sealed(std::span<const char, page_bytes> page, std::int64_t index);

using Salt = std::array<char, 8>;
/// Covers the whole log up to its place.
using RunningSum = std::array<std::uint32_t, 2>;

struct LogHeader {
  std::array<char, 16> unused;
  /// Frames with another salt are left from before the log last started over.
  Salt salt;
  RunningSum sum;
};
static_assert(sizeof(LogHeader) == 32);

/// Its numbers are big-endian.
struct LogFrame {
  std::uint32_t page_number;
  /// Zero unless this frame ends a transaction.
  std::uint32_t database_pages;
  Salt salt;
  RunningSum sum;
  Page page;

  [[nodiscard]] std::int64_t page_index() const;
  /// What `sum` must be, given that of the frame before.
  [[nodiscard]] RunningSum sum_after(const RunningSum& before) const;
};
static_assert(sizeof(LogFrame) == 24 + page_bytes);

}  // namespace runnel::broker
