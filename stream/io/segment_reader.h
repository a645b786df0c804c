#pragma once

#include <runnel/format/segment.h>

#include "stream/io/disk.h"

namespace runnel {

/// Blocking reads of one segment file, for start-up and maintenance.
class SegmentReader {
 public:
  explicit SegmentReader(ReadableFile& file) : file_{file} {}

  std::optional<format::SegmentHeader> header() {
    return format::decode_segment_header(file_.read_now({}, sizeof(format::SegmentHeader)));
  }

  /// Says what is wrong with the batch, if anything is. Otherwise content() has it.
  std::optional<std::string_view> read(SegmentId segment, const format::Extent& extent) {
    bytes_ = file_.read_now(extent.file_offset, extent.num_bytes);
    return format::check_batch(bytes_, segment, extent, content_);
  }
  [[nodiscard]] const format::BatchContent& content() const { return content_; }

  enum class AtDamage : std::uint8_t { stop, search_on };
  /// Visits the batch headers from `position` on, while `visit` returns true.
  void walk(FilePosition position, AtDamage at_damage,
            const std::function<bool(const format::BatchHeader&)>& visit);
  bool is_zeros(FilePosition first, FilePosition end);

 private:
  std::optional<format::BatchHeader> next_header(FilePosition position, AtDamage at_damage);

  ReadableFile& file_;
  std::string bytes_;
  format::BatchContent content_;
};

inline format::Extent extent_of(const format::BatchHeader& header) {
  return {header.partition, header.record_count, header.batch_bytes(), header.position};
}

}  // namespace runnel
