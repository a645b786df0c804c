#include "stream/io/segment_reader.h"

#include <runnel/units.h>

namespace runnel {

void SegmentReader::walk(FilePosition position, AtDamage at_damage,
                         const std::function<bool(const format::BatchHeader&)>& visit) {
  while (true) {
    auto header = next_header(position, at_damage);
    if (!header && at_damage == AtDamage::stop)
      header = next_header(format::next_block(position), at_damage);
    if (!header || !visit(*header)) return;
    position = header->position + header->batch_bytes();
  }
}

bool SegmentReader::is_zeros(FilePosition first, FilePosition end) {
  for (; first < end; first = first + 1_MiB) {
    const std::string bytes = file_.read_now(first, std::min(1_MiB, raw(end) - raw(first)));
    if (bytes.find_first_not_of('\0') != std::string::npos) return false;
  }
  return true;
}

// A header that is merely inside a record's value does not hold its own position.
std::optional<format::BatchHeader> SegmentReader::next_header(FilePosition position,
                                                              AtDamage at_damage) {
  constexpr std::size_t header_bytes = sizeof(format::BatchHeader);
  for (std::size_t window = header_bytes;; window = 1_MiB) {
    const std::string bytes = file_.read_now(position, window);
    if (bytes.size() < header_bytes) return std::nullopt;
    for (std::string_view rest = bytes; rest.size() >= header_bytes;
         rest.remove_prefix(8), position = position + 8) {
      const auto header = format::decode_batch_header(rest);
      if (header && header->position == position &&
          header->batch_bytes() <= format::max_batch_bytes && header->payload_bytes % 8 == 0 &&
          header->partition < format::max_partitions)
        return header;
      if (at_damage == AtDamage::stop) return std::nullopt;
    }
  }
}

}  // namespace runnel
