#pragma once

#include "broker/common/model.h"
#include "broker/common/segment_files.h"
#include "stream/io/segment_reader.h"

namespace runnel::broker {

/// A record in its batch's memory.
struct FoundRecord {
  std::string_view bytes;
  Offset offset = 0;
  Timestamp commit_time;
  /// The record's event time, unless the record carries one of its own.
  Timestamp batch_time;
};

/// Reads one topic's batches, and blocks. It needs nothing of the broker, so any thread may have
/// one.
class StoredBatches {
 public:
  StoredBatches(SegmentFiles files, const Topic& topic)
      : files_{std::move(files)}, topic_id_{topic.id}, topic_{topic.name} {}

  /// Visits a batch's records while `visit` returns true. Throws if it cannot be read.
  template <class Visit>
  void scan(const StoredFlush& flush, const PlacedExtent& placed, const Visit& visit) {
    const format::BatchContent& content = read(flush.segment, placed);
    const format::Run whole{placed.first_offset, placed.extent.new_records, flush.time};
    const char* at = content.records.data();
    for (const format::Run& run : content.runs.empty() ? std::span{&whole, 1} : content.runs) {
      // The catalog's time may have been corrected since.
      const Timestamp committed = std::min(run.commit_time, flush.time);
      for (Offset offset = run.first_offset; offset < run.end_offset(); ++offset) {
        const char* const start = std::exchange(at, format::next_record(at));
        if (!visit(FoundRecord{{start, at}, offset, committed, content.header.time()})) return;
      }
    }
  }

 private:
  const format::BatchContent& read(SegmentId segment, const PlacedExtent& placed);

  SegmentFiles files_;
  Uuid topic_id_;
  std::string topic_;
  SegmentId segment_{};
  std::shared_ptr<ReadableFile> file_;
  std::optional<SegmentReader> reader_;
};

}  // namespace runnel::broker
