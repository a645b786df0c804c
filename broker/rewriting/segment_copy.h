#pragma once

#include "broker/catalog/flush_table.h"
#include "broker/log/stored_batches.h"
#include "broker/rewriting/key_map.h"

namespace runnel::broker {

/// Copies a stretch of a topic into a new segment, in large flushes. Each record keeps its offset,
/// its times and its bytes. It blocks, and needs nothing of the broker, so a helper thread runs it.
/// A damaged flush stays where it is: the stretch then ends before it, or begins after it.
class SegmentCopy {
 public:
  struct Rules {
    std::uint64_t flush_bytes = 0;
    /// How far apart the commit times in one flush may be. Retention deletes a flush as a whole.
    std::chrono::nanoseconds longest_span{};
    /// No new flush joins flushes from both sides of this index, or the tombstones below it would
    /// start to age anew.
    FlushIndex boundary = 0;
    /// If this is set, the records that it shows to be superseded are left out.
    std::shared_ptr<const KeyMap> keys;
    /// Tombstones below this flush are left out too.
    FlushIndex tombstones_before = 0;
    /// The partitions' ends. The last record of each stays, since readers that wait to see the
    /// offset before the end, as Kafka's do, would otherwise wait for ever.
    std::vector<Offset> ends{};
  };

  /// Makes the file.
  SegmentCopy(Disk& disk, SegmentFiles files, const Topic& topic, SegmentId draft, Stretch stretch,
              Rules rules);

  /// Copies about one flush's worth. Throws if it cannot.
  void step();
  /// Once this is true, all of the copy is durable.
  [[nodiscard]] bool is_done() const { return done_; }

  [[nodiscard]] const Stretch& stretch() const { return stretch_; }
  [[nodiscard]] const FlushTable::Copy& result() const { return result_; }
  [[nodiscard]] const KnownDamage& damage() const { return damage_; }
  /// Whether the copy has kept tombstones that a later pass may remove.
  [[nodiscard]] bool has_tombstones() const { return has_tombstones_; }
  [[nodiscard]] bool has_left_out_any() const { return has_left_out_any_; }

 private:
  struct NewBatch {
    std::string records;
    std::vector<format::Run> runs;
    std::uint32_t count = 0;
    Timestamp time;
    format::Summary summary = format::Summary::of_no_record();
  };

  [[nodiscard]] bool may_join(const StoredFlush& source) const;
  bool keeps(const StoredFlush& source, std::uint32_t partition, Offset offset,
             const format::StoredRecord& record);
  void go_around_damage(const Error& error);
  void take(const StoredFlush& source);
  void add(NewBatch& batch, const FoundRecord& found, const format::StoredRecord& record);
  void append_batch(std::string& out, format::BatchHeader header, std::string_view payload) const;
  void write_flush();

  Disk& disk_;
  const std::filesystem::path path_;
  const std::string segment_header_;
  const Compression codec_;
  const bool buffered_;
  Stretch stretch_;
  const Rules rules_;
  const std::shared_ptr<File> file_;
  StoredBatches source_;

  /// The flush that is being made has the stretch's flushes from `first_` up to `next_`.
  std::size_t first_ = 0;
  std::size_t next_ = 0;
  std::map<std::uint32_t, NewBatch> batches_;
  std::uint64_t gathered_bytes_ = 0;

  FlushTable::Copy result_;
  KnownDamage damage_;
  bool has_tombstones_ = false;
  bool has_left_out_any_ = false;
  bool done_ = false;
};

}  // namespace runnel::broker
