#include "broker/log/sequencer.h"

#include <algorithm>

#include "broker/log/seek.h"
#include "format/packing.h"
#include "stream/io/segments.h"

namespace runnel::broker {
namespace {

// The catalog's integers are signed.
constexpr std::uint64_t last_flush_sequence = INT64_MAX / 2;

template <class... Args>
Error refusal(fmt::format_string<Args...> why, Args&&... args) {
  return make_error(ErrorCode::bad_notification, "the notification is refused: {}",
                    fmt::format(why, std::forward<Args>(args)...));
}

format::Summary summary_of(const wire::FlushT& flush, std::size_t index) {
  return flush.summaries.empty() ? format::Summary{} : from_wire(flush.summaries[index]);
}

void check_extents(const Topic& topic, const wire::FlushT& flush, FilePosition end, bool may_skip) {
  const std::vector<wire::Extent>& extents = flush.extents;
  if (extents.empty()) throw refusal("it lists no batch");
  if (!flush.summaries.empty() && flush.summaries.size() != extents.size())
    throw refusal("it does not have a summary for each batch");
  const FilePosition start{extents[0].file_offset()};
  if (start == format::next_block(end) || (may_skip && start > end)) end = start;
  std::uint32_t least_partition = 0;
  for (std::size_t index = 0; index < extents.size(); ++index) {
    const format::Extent extent = from_wire(extents[index]);
    const format::Summary summary = summary_of(flush, index);
    if (summary.holes != 0 || summary.earliest > summary.latest ||
        summary.unpacked_bytes > format::max_batch_bytes)
      throw refusal("no new batch has such a summary");
    check_partition(topic.name, extent.partition, topic.partitions());
    if (extent.partition < least_partition) throw refusal("its partitions do not ascend");
    if (extent.file_offset != end) {
      throw refusal("a batch at byte {} {} the segment, which ends at {}", raw(extent.file_offset),
                    extent.file_offset < end ? "overlaps" : "leaves a gap in", raw(end));
    }
    const std::uint64_t least_records = extent.new_records * format::record_prefix_bytes;
    const std::uint64_t least_bytes =
        sizeof(format::BatchHeader) + (summary.unpacked_bytes < least_records
                                           ? least_records
                                           : summary.unpacked_bytes / format::most_expansion);
    if (extent.new_records == 0 || extent.num_bytes < least_bytes ||
        extent.num_bytes > format::max_batch_bytes ||
        extent.num_bytes != format::padded(extent.num_bytes)) {
      throw refusal("no batch has {} records in {} bytes", extent.new_records, extent.num_bytes);
    }
    least_partition = extent.partition + 1;
    end = end + extent.num_bytes;
  }
}

// A segment's bytes are written once, so their place stands for them.
std::uint64_t fingerprint_of(const wire::FlushT& flush) {
  return flush.segment << 32 | format::crc32c({reinterpret_cast<const char*>(flush.extents.data()),
                                               flush.extents.size() * sizeof(wire::Extent)});
}

}  // namespace

Sequencer::Sequencer(Context& context, Topics& topics, Writers& writers)
    : context_{context}, topics_{topics}, writers_{writers} {
  for (const auto& [key, topic] : topics_.all()) latest_ = std::max(latest_, topic.head.time);
  // With no commit to go by, a wrong clock would have absent writers forgotten at once.
  context_.clock.start(latest_ != Timestamp{}
                           ? latest_
                           : std::min(writers_.first_loss(), context_.loop.wall_time()));
}

std::optional<std::vector<Offset>> Sequencer::earlier_answer(ClientId client,
                                                             const wire::FlushT& flush) {
  const Writer& writer = writers_.at(client, TopicKey{flush.topic}, WriterId{flush.writer});
  if (flush.sequence >= writer.next_sequence) return std::nullopt;
  auto receipt = context_.writer_table.receipt(writer.id, flush.sequence);
  if (!receipt || receipt->offsets.size() != flush.extents.size() ||
      (receipt->fingerprint != 0 && receipt->fingerprint != fingerprint_of(flush))) {
    throw refusal("sequence {} was used before, for another flush", flush.sequence);
  }
  rare_path<"commit: a repeat gets its receipt">();
  if (topics_.find(writer.topic) == nullptr) rare_path<"commit: a receipt outlives its topic">();
  return std::move(receipt->offsets);
}

void Sequencer::check(ClientId client, const wire::FlushT& flush) {
  const Topic& topic = topics_.at(TopicKey{flush.topic});
  const Writer& writer = writers_.at(client, topic.key, WriterId{flush.writer});
  const OpenSegment* const segment = writers_.find_segment(SegmentId{flush.segment});
  // A power loss can take commits of a buffered topic whose writer, on another host, lives on.
  const bool may_be_ahead = topic.buffered && flush.sequence > writer.next_sequence &&
                            flush.sequence <= last_flush_sequence &&
                            (segment == nullptr || flush.answered_sequence + 1 == flush.sequence);
  if (flush.sequence != writer.next_sequence && !may_be_ahead) {
    throw refusal("its sequence is {}, and the next is {}", flush.sequence, writer.next_sequence);
  }
  if (flush.answered_sequence >= flush.sequence ||
      flush.sequence - flush.answered_sequence > wire::max_unanswered_flushes) {
    throw refusal("a writer may have 1 to {} flushes unanswered", wire::max_unanswered_flushes);
  }
  if (context_.damage.unwritable.contains(topic.key)) throw Error{context_.damage.cause.value()};
  writers_.check_failure(writer);
  if (segment == nullptr) {
    rare_path<"commit: its segment is sealed">();
    throw make_error(ErrorCode::segment_sealed, "segment {} takes no more flushes", flush.segment);
  }
  if (segment->writer != writer.id) throw refusal("segment {} is another writer's", flush.segment);
  const bool is_relayed = context_.permits.is_relayed(client);
  // One that had a mandate may have written flushes again that were taken in from an earlier
  // segment.
  check_extents(topic, flush, segment->end, writer.role != WriterRole::shared && !is_relayed);
  // What another host has written may not show here yet.
  if (!context_.config.shared_file_system || is_relayed)
    check_written(topic, segment->id, from_wire(flush.extents.back()));
}

void Sequencer::check_written(const Topic& topic, SegmentId segment, const format::Extent& last) {
  const FilePosition end = last.file_offset + last.num_bytes;
  // The zeros ahead of a relayed writer could still be written over.
  const bool is_appended = context_.permits.appends.written_end(segment).value_or(end) >= end;
  Disk& disk = context_.loop.disk();
  auto& [id, file] = last_checked_;
  if (std::exchange(id, segment) != segment || !file) {
    file.reset();
    file = disk.open(context_.path_of(topic, segment));
  }
  if (is_appended && file && file->size_now() >= raw(end)) return;
  require_mounted(disk, context_.config.data_directory);
  throw refusal("segment {} does not have the bytes that it lists", raw(segment));
}

std::vector<Offset> Sequencer::commit(ClientId client, const wire::FlushT& flush,
                                      Timestamp now) try {
  Topic& topic = topics_.at(TopicKey{flush.topic});
  Writer& writer = writers_.at(client, topic.key, WriterId{flush.writer});
  OpenSegment& segment = *writers_.find_segment(SegmentId{flush.segment});

  StoredFlush stored{topic.head.flush, segment.id, std::max(now, topic.head.time), {}};
  std::vector<Offset> offsets;
  Offset highest = 0;
  for (const wire::Extent& extent : flush.extents) {
    offsets.push_back(topic.head.ends[extent.partition()]);
    stored.extents.push_back(
        {from_wire(extent), offsets.back(), summary_of(flush, offsets.size() - 1)});
    highest = std::max(highest, stored.extents.back().end_offset());
  }
  topic.head.pass(stored);
  latest_ = std::max(latest_, stored.time);
  segment.end = stored.end();
  writer.next_sequence = flush.sequence + 1;

  Catalog& catalog = context_.catalog;
  context_.flush_table.add(topic.key, stored);
  context_.segment_table.extend(segment, stored.index);
  const bool may_move = writer.role == WriterRole::mandate_holder;
  context_.writer_table.add_receipt(writer.id, flush.sequence,
                                    {offsets, may_move ? 0 : fingerprint_of(flush)},
                                    flush.answered_sequence);
  if (topic.head.flush % context_.thresholds.flushes_per_checkpoint == 0)
    context_.flush_table.add_checkpoint(topic.key, topic.head);
  if (topic.buffered) {
    reserve_offsets(topic, highest);
    require(highest <= topic.reserved, "a buffered topic's offsets are reserved");
    // Only the reservation of its offsets must be durable, which this round's commit sees to.
    topic.head_point = catalog.last(Sync::with_commit);
  } else {
    topic.head_point = catalog.require(Sync::before_telling);
  }
  Appends& appends = context_.permits.appends;
  appends.commit(segment.id, segment.end);
  if (!topic.buffered && context_.permits.is_relayed(client)) {
    for (const SegmentId open : writer.open_segments)
      appends.reveal(open, flush.sequence, topic.head_point);
  }
  writers_.seal_before(writer, segment.id);
  topics_.publish(TopicChange::flushed, topic);
  return offsets;
} catch (const CatalogFailure& failure) {
  // Each retry would cost all clients their connections again.
  context_.damage.note_failed_write(TopicKey{flush.topic}, failure);
  throw;
}

void Sequencer::tick() {
  last_checked_ = {};
  const Timestamp now = context_.clock.for_commit();
  if (latest_ <= now + CommitClock::tolerance) return;
  latest_ = now;
  for (const auto& [key, topic] : topics_.all()) {
    if (topic.head.time > now) corrections_.at_once(key);
  }
}

// The oldest flushes are corrected first, so that the times ascend at every step.
void Sequencer::correct_times(TopicKey key) {
  Topic* const topic = topics_.find(key);
  if (topic == nullptr) return;
  rare_path<"clock: times in the future are corrected">();
  const Timestamp now = context_.clock.for_commit();
  const FlushIndex last = context_.with_history(topic->key, [&] {
    const auto is_past = [&](const LogPoint& point) { return point.time <= now; };
    const FlushIndex first = Seeker{context_.catalog, *topic}.last_checkpoint_where(is_past).flush;
    const FlushIndex end =
        context_.flush_table.checkpoint_after(*topic, first + context_.thresholds.flushes_per_chore)
            .flush;
    context_.flush_table.cap_times(topic->key, first, end, now);
    return end;
  });
  topic->floor.time = std::min(topic->floor.time, now);
  context_.topic_table.save(*topic);
  if (last < topic->head.flush) {
    corrections_.at_once(key);
  } else {
    topic->head.time = std::min(topic->head.time, now);
  }
  topics_.publish(TopicChange::times_corrected, *topic);
}

// A buffered commit can be lost after readers saw it, so its offsets come from a synced
// reservation.
void Sequencer::reserve_offsets(Topic& topic, Offset needed) const {
  if (needed <= topic.reserved) return;
  topic.reserved = std::ranges::max(topic.head.ends) + context_.thresholds.offsets_per_reservation;
  context_.topic_table.save(topic);
}

}  // namespace runnel::broker
