#include "broker/log/mandates.h"

#include "stream/io/mandate_tail.h"
#include "stream/io/segment_reader.h"
#include "stream/io/segments.h"

namespace runnel::broker {
namespace {

struct FoundFlush {
  wire::FlushT flush;
  std::shared_ptr<File> file;

  /// Reads its batches, and sums them up as their writer would have.
  bool is_whole() {
    flush.summaries.clear();
    SegmentReader reader{*file};
    for (const wire::Extent& extent : flush.extents) {
      if (reader.read(SegmentId{flush.segment}, from_wire(extent))) return false;
      const format::BatchContent& content = reader.content();
      auto summary = format::Summary::of_no_record();
      summary.add(content.records, content.header.time());
      if (content.unpacked) summary.unpacked_bytes = content.records.size();
      flush.summaries.push_back(to_wire(summary));
    }
    return true;
  }
};
using FlushesBySequence = std::map<std::uint64_t, FoundFlush>;

/// Adds the whole small flushes past a segment's committed end, in place of any earlier copies.
void find_flushes(const std::shared_ptr<File>& file, const OpenSegment& segment,
                  std::uint32_t partitions, std::uint64_t least_sequence,
                  FlushesBySequence& found) {
  FoundFlush next{.file = file};
  std::uint64_t bytes = 0;
  const auto add_batch = [&](const format::BatchHeader& header) {
    std::vector<wire::Extent>& extents = next.flush.extents;
    if (header.sequence < least_sequence) return true;
    const bool continues =
        extents.empty() ||
        (header.sequence == next.flush.sequence && header.partition > extents.back().partition() &&
         raw(header.position) == extents[0].file_offset() + bytes);
    bytes += header.batch_bytes();
    if (!continues || header.record_count == 0 || header.partition >= partitions ||
        bytes > wire::max_mandate_flush_bytes)
      return false;
    extents.push_back(to_wire(extent_of(header)));
    next.flush.sequence = header.sequence;
    if (header.batches_after > 0) return true;
    next.flush.topic = raw(segment.topic);
    next.flush.writer = raw(segment.writer);
    next.flush.segment = raw(segment.id);
    next.flush.answered_sequence = std::min(header.answered_sequence, least_sequence - 1);
    if (!next.is_whole()) return false;
    found[header.sequence] = std::exchange(next, {.file = file});
    bytes = 0;
    return true;
  };
  SegmentReader{*file}.walk(segment.end, SegmentReader::AtDamage::stop, add_batch);
}

}  // namespace

Mandates::Mandates(Context& context, Topics& topics, Writers& writers, Sequencer& sequencer)
    : context_{context}, topics_{topics}, writers_{writers}, sequencer_{sequencer} {
  topics_.catch_up_with(std::bind_front(&Mandates::catch_up, this));
  writers_.end_mandates_with(std::bind_front(&Mandates::end, this));
  for (auto& [key, topic] : topics_.all()) {
    if (!topic.exclusive_writer || holder_of(topic).role != WriterRole::mandate_holder) continue;
    topic.mandate = ++last_mandate_;
    mandated_.insert(key);
    inherited_[key] = false;
  }
}

Writer& Mandates::holder_of(const Topic& topic) {
  return writers_.known(topic.exclusive_writer.value());
}

wire::MandateT Mandates::grant(ClientId client, const wire::TakeMandateT& request) {
  Topic& topic = topics_.at(TopicKey{request.topic});
  Writer& writer = writers_.at(client, topic.key, WriterId{request.writer});
  if (topic.exclusive_writer != writer.id || writer.lost() || writers_.has_failure(writer) ||
      context_.config.shared_file_system || context_.config.journal ||
      context_.permits.is_relayed(client))
    throw Error{ErrorCode::conflict, "this writer cannot have a mandate now"};
  writer.role = WriterRole::mandate_holder;
  context_.writer_table.save(writer);
  topic.mandate = ++last_mandate_;
  mandated_.insert(topic.key);
  topics_.publish(TopicChange::writers_changed, topic);
  return {.sequence = writer.next_sequence,
          .end_offsets = topic.head.ends,
          .offset_limit = topic.offset_limit(),
          .open_segment = writer.open_segments.empty() ? 0 : raw(*writer.open_segments.rbegin()),
          .last_segment = raw(context_.segment_table.last_id())};
}

// A first failure makes the broker open its store anew, which cures most. If the same mandate fails
// after that, only the requests about its topic fail.
Result<> Mandates::attempt(const Topic& topic, const Task& work) try {
  work();
  return {};
} catch (const Error& error) {
  const auto inherited = inherited_.find(topic.key);
  if (inherited == inherited_.end()) throw CatalogFailure{error};
  if (!std::exchange(inherited->second, true)) log(LogLevel::error, "{}", error.what());
  return tl::unexpected{error};
}

Result<> Mandates::catch_up(Topic& topic) {
  if (topic.mandate == 0) return {};
  return attempt(topic, [&] { take_in(topic, holder_of(topic)); });
}

void Mandates::catch_up_all() {
  for (const TopicKey key : mandated_) std::ignore = catch_up(topics_.at(key));
}

Result<> Mandates::end(Writer& writer) {
  if (writer.role != WriterRole::mandate_holder) return {};
  Topic& topic = topics_.at(writer.topic);
  Result<> taken_in = attempt(topic, [&] {
    Disk& disk = context_.loop.disk();
    disk.remove_now(mandate_path(context_.config.data_directory, topic.id, writer.id));
    require_mounted(disk, context_.config.data_directory);
    take_in(topic, writer);
  });
  if (!taken_in) return taken_in;
  writer.role = WriterRole::exclusive;
  context_.writer_table.save(writer);
  topic.mandate = 0;
  mandated_.erase(topic.key);
  inherited_.erase(topic.key);
  topics_.publish(TopicChange::writers_changed, topic);
  return {};
}

void Mandates::end_all() {
  for (const TopicKey key : std::set{mandated_}) std::ignore = end(holder_of(topics_.at(key)));
}

void Mandates::take_in(Topic& topic, Writer& writer) {
  FlushesBySequence found;
  for (const SegmentId id : writer.open_segments) {
    if (const auto file = context_.loop.disk().open(context_.path_of(topic, id)))
      find_flushes(file, *writers_.find_segment(id), topic.partitions(), writer.next_sequence,
                   found);
  }
  // The writer may not have synced these flushes, or its sync may have failed. So they are synced
  // here, and read again from the disk.
  std::set<std::shared_ptr<File>> synced;
  for (const auto& [sequence, each] : found) {
    if (topic.buffered || !synced.insert(each.file).second) continue;
    each.file->sync_now();
    each.file->forget_cache_now(FilePosition{each.flush.extents[0].file_offset()},
                                wire::max_unanswered_flushes * wire::max_mandate_flush_bytes);
  }
  for (auto& [sequence, each] : found) {
    if (sequence != writer.next_sequence ||
        !writer.open_segments.contains(SegmentId{each.flush.segment}) ||
        (!topic.buffered && !each.is_whole()))
      break;
    rare_path<"mandate: the broker takes in a flush from the segment">();
    sequencer_.commit(writer.client, each.flush, context_.clock.for_commit());
  }
}

}  // namespace runnel::broker
