#pragma once

#include "stream/io/own_rings.h"
#include "stream/io/segments.h"

namespace runnel {

struct NewSegment {
  SegmentName name;
  std::filesystem::path path;
  std::shared_ptr<File> file;
  std::uint64_t capacity = 0;
};

/// The writing end of a new segment on a local disk. Large writes of whole blocks go through the
/// ring and past the page cache. Ahead of those, and of small ones that are synced, it lengthens
/// the file with zeros, so that neither a write nor a sync has to. The broker cuts off what is
/// left.
std::shared_ptr<WritableFile> make_segment_tail(EventLoop& loop, std::shared_ptr<OwnRings> rings,
                                                NewSegment segment);

/// By how much such a write may make the file longer than it needs to be.
std::uint64_t most_growth_ahead(const IoThresholds& thresholds, FilePosition position,
                                std::size_t bytes);

}  // namespace runnel
