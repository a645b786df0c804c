#include "broker/sequencer.h"

#include <algorithm>

namespace runnel::broker {
namespace {

constexpr FlushIndex flushes_per_checkpoint = 32;
constexpr Offset offsets_per_reservation = Offset{1} << 22;

template <class... Args>
Error refusal(fmt::format_string<Args...> why, Args&&... args) {
  return make_error(ErrorCode::bad_notification, "the notification is refused: {}",
                    fmt::format(why, std::forward<Args>(args)...));
}

void check_extents(const Topic& topic, const std::vector<wire::Extent>& extents, FilePosition end) {
  if (extents.empty()) throw refusal("it lists no batch");
  std::uint32_t least_partition = 0;
  for (const wire::Extent& listed : extents) {
    const format::Extent extent = from_wire(listed);
    check_partition(topic.name, extent.partition, topic.partitions());
    if (extent.partition < least_partition) throw refusal("its partitions do not ascend");
    if (extent.file_offset != end) {
      throw refusal("a batch at byte {} {} the segment, which ends at {}", raw(extent.file_offset),
                    extent.file_offset < end ? "overlaps" : "leaves a gap in", raw(end));
    }
    const std::uint64_t least_bytes =
        sizeof(format::BatchHeader) + extent.new_records * format::record_prefix_bytes;
    if (extent.new_records == 0 || extent.num_bytes < least_bytes ||
        extent.num_bytes > format::max_batch_bytes ||
        extent.num_bytes != format::padded(extent.num_bytes)) {
      throw refusal("no batch has {} records in {} bytes", extent.new_records, extent.num_bytes);
    }
    least_partition = extent.partition + 1;
    end = end + extent.num_bytes;
  }
}

}  // namespace

std::optional<std::vector<Offset>> Sequencer::earlier_answer(ClientId client,
                                                             const wire::FlushT& flush) {
  const Writer& writer =
      writers_.at(client, topics_.at(TopicKey{flush.topic}), WriterId{flush.writer});
  if (flush.sequence >= writer.next_sequence) return std::nullopt;
  auto offsets = context_.catalog.receipt(writer.id, flush.sequence);
  if (!offsets || offsets->size() != flush.extents.size()) {
    throw refusal("sequence {} was used before, for another flush", flush.sequence);
  }
  return offsets;
}

void Sequencer::check(ClientId client, const wire::FlushT& flush) {
  const Topic& topic = topics_.at(TopicKey{flush.topic});
  const Writer& writer = writers_.at(client, topic, WriterId{flush.writer});
  const OpenSegment* const segment = writers_.find_segment(SegmentId{flush.segment});
  // A power loss can take commits of a buffered topic whose writer, on another host, lives on.
  const bool may_be_ahead = topic.buffered && flush.sequence > writer.next_sequence &&
                            (segment == nullptr || flush.answered_sequence + 1 == flush.sequence);
  if (flush.sequence != writer.next_sequence && !may_be_ahead) {
    throw refusal("its sequence is {}, and the next is {}", flush.sequence, writer.next_sequence);
  }
  if (flush.answered_sequence >= flush.sequence ||
      flush.sequence - flush.answered_sequence > wire::max_unanswered_flushes) {
    throw refusal("a writer may have 1 to {} flushes unanswered", wire::max_unanswered_flushes);
  }
  writers_.check_failure(writer);
  if (segment == nullptr) {
    throw make_error(ErrorCode::segment_sealed, "segment {} takes no more flushes", flush.segment);
  }
  if (segment->writer != writer.id) throw refusal("segment {} is another writer's", flush.segment);
  check_extents(topic, flush.extents, segment->end);
}

std::vector<Offset> Sequencer::commit(ClientId client, const wire::FlushT& flush, Timestamp now) {
  Topic& topic = topics_.at(TopicKey{flush.topic});
  Writer& writer = writers_.at(client, topic, WriterId{flush.writer});
  OpenSegment& segment = *writers_.find_segment(SegmentId{flush.segment});

  StoredFlush stored{topic.head.flush, segment.id, std::max(now, topic.head.time), {}};
  std::vector<Offset> offsets;
  Offset highest = 0;
  for (const wire::Extent& extent : flush.extents) {
    offsets.push_back(topic.head.ends[extent.partition()]);
    stored.extents.push_back({from_wire(extent), offsets.back()});
    highest = std::max(highest, stored.extents.back().end_offset());
  }
  topic.head.pass(stored);
  segment.end = segment.end + stored.bytes();
  writer.next_sequence = flush.sequence + 1;

  Catalog& catalog = context_.catalog;
  catalog.add_flush(topic.key, stored);
  catalog.extend_segment(segment, stored.index);
  catalog.add_receipt(writer.id, flush.sequence, offsets, flush.answered_sequence);
  if (topic.head.flush % flushes_per_checkpoint == 0) catalog.add_checkpoint(topic.key, topic.head);
  if (topic.buffered) {
    reserve_offsets(topic, highest);
  } else {
    catalog.require_sync();
  }
  // A writer never goes back to an earlier segment.
  while (*writer.open_segments.begin() != segment.id) writers_.seal(*writer.open_segments.begin());
  return offsets;
}

// A buffered commit can be lost after readers saw it, so its offsets come from a synced
// reservation.
void Sequencer::reserve_offsets(Topic& topic, Offset needed) {
  if (needed <= topic.reserved) return;
  topic.reserved = std::ranges::max(topic.head.ends) + offsets_per_reservation;
  context_.catalog.save_topic(topic);
}

}  // namespace runnel::broker
