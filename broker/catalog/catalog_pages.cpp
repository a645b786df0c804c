#include "broker/catalog/catalog_pages.h"

#include <endian.h>
#include <runnel/format/batch.h>

namespace runnel::broker {
namespace {

constexpr int content_bytes = page_bytes - page_checksum_bytes;

// The page's number is part of the checksum, so that a page in the wrong place fails too.
std::uint64_t page_checksum(const char* page, std::int64_t index) {
  return static_cast<std::uint64_t>(index) << 32 | format::crc32c({page, content_bytes});
}

}  // namespace

void seal_page(std::span<char, page_bytes> page, std::int64_t index) {
  format::store(&page[content_bytes], page_checksum(page.data(), index));
}

bool is_sealed(std::span<const char, page_bytes> page, std::int64_t index) {
  return format::load<std::uint64_t>(&page[content_bytes]) == page_checksum(page.data(), index);
}

std::int64_t LogFrame::page_index() const { return std::int64_t{be32toh(page_number)} - 1; }

RunningSum LogFrame::sum_after(const RunningSum& before) const {
  std::uint32_t first = be32toh(before[0]) + page_number + be32toh(before[1]);
  std::uint32_t second = be32toh(before[1]) + database_pages + first;
  const char* const words = page.data();
  for (int at = 0; at < page_bytes; at += 8) {
    first += format::load<std::uint32_t>(words + at) + second;
    second += format::load<std::uint32_t>(words + at + 4) + first;
  }
  return {htobe32(first), htobe32(second)};
}

}  // namespace runnel::broker
