#pragma once

#include <runnel/format/segment.h>

#include <functional>
#include <map>
#include <vector>

#include "stream/io/segment_reader.h"

namespace runnel::broker {

/// What a topic's segment files say of themselves, with no catalog.
struct TopicScan {
  struct FoundBatch {
    /// An index into `files`.
    std::size_t file = 0;
    format::BatchHeader header;
    /// This is known only for a batch that the broker has rewritten.
    Offset first_offset = 0;
  };
  struct FoundWriter {
    /// By sequence: the sound batches of the flush's latest copy.
    std::map<std::uint64_t, std::vector<FoundBatch>> flushes;
    /// The highest sequence that is known to have been committed.
    std::uint64_t answered = 0;
  };

  std::vector<std::filesystem::path> files;
  /// It is taken from any segment whose header is sound.
  std::optional<format::SegmentHeader> header;
  std::uint32_t partitions = 1;
  Compression compression = Compression::none;
  /// This leaves out the flushes that a rewritten one has replaced.
  std::map<WriterId, FoundWriter> writers;
  /// By partition and then by offset. Two of them may have the same records.
  std::vector<FoundBatch> rewritten;
  /// A sentence for each range of bytes that holds no sound batch.
  std::vector<std::string> unreadable;
};

/// `files` must be in the order of their names. `on_batch` is for progress.
TopicScan scan_topic(Disk& disk, std::vector<std::filesystem::path> files,
                     const std::function<void(const format::BatchHeader&)>& on_batch);

}  // namespace runnel::broker
