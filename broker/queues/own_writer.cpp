#include "broker/queues/own_writer.h"

#include "format/packing.h"
#include "stream/base/random.h"

namespace runnel::broker {

OwnWriter::OwnWriter(Context& context, const AskSelf& ask, const Topic& topic)
    : disk_{context.loop.disk()},
      data_directory_{context.config.data_directory},
      topic_{topic.key},
      name_{topic.name},
      codec_{topic.compression},
      header_{.partitions = static_cast<std::uint16_t>(topic.partitions()),
              .topic = topic.id,
              .writer = WriterId{random_id()}} {
  ask(wire::wrap(wire::RegisterProducerT{.topic = raw(topic_), .writer = raw(header_.writer)}));
}

void OwnWriter::prepare(const AskSelf& ask) {
  if (raw(end_) < segment_bytes_) return;
  wire::Message answer =
      ask(wire::wrap(wire::OpenSegmentT{.topic = raw(topic_), .writer = raw(header_.writer)}));
  header_.segment = SegmentId{answer.AsSegment()->id};
  segment_bytes_ = answer.AsSegment()->segment_bytes;
  file_.reset();
  end_ = format::first_batch_position;
}

void OwnWriter::add(const Record& record) {
  const std::size_t start = records_.size();
  records_.resize(start + format::encoded_size(record, record.value.size()));
  format::encode_record(&records_[start], record);
  ++count_;
}

void OwnWriter::store(Timestamp now) {
  if (count_ == 0) return;
  const std::string records = std::exchange(records_, {});
  constexpr std::size_t header_bytes = sizeof(format::BatchHeader);
  std::string batch(header_bytes + records.size(), '\0');
  const std::optional<std::size_t> packed =
      codec_ == Compression::none
          ? std::nullopt
          : format::pack(codec_, records, std::span{batch}.subspan(header_bytes));
  if (!packed) records.copy(&batch[header_bytes], records.size());
  batch.resize(header_bytes + packed.value_or(records.size()));
  format::seal_batch(batch.data(),
                     {.codec = raw(packed ? codec_ : Compression::none),
                      .record_count = count_,
                      .payload_bytes = static_cast<std::uint32_t>(batch.size() - header_bytes),
                      .time_ns = now.time_since_epoch().count(),
                      .sequence = sequence_,
                      .answered_sequence = sequence_ - 1,
                      .segment = segment(),
                      .position = end_});

  const std::filesystem::path path =
      format::segment_path(data_directory_, header_.topic, segment());
  if (!file_) {
    file_ = disk_.create(path);
    file_->write_now({}, format::encode_segment_header(header_, name_));
    disk_.sync_directory(path.parent_path());
  }
  file_->write_now(end_, batch);
  file_->sync_now();

  format::Summary summary = format::Summary::of_no_record();
  summary.add(records, now);
  summary.unpacked_bytes = packed ? records.size() : 0;
  stored_ = std::make_unique<wire::FlushT>(
      wire::FlushT{.topic = raw(topic_),
                   .writer = raw(header_.writer),
                   .sequence = sequence_,
                   .answered_sequence = sequence_ - 1,
                   .segment = raw(segment()),
                   .extents = {{0, std::exchange(count_, 0), batch.size(), raw(end_)}},
                   .summaries = {to_wire(summary)}});
  end_ = end_ + batch.size();
  ++sequence_;
}

void OwnWriter::notify(wire::NotifyT& commit) {
  if (stored_) commit.flushes.push_back(std::move(stored_));
}

void OwnWriter::close(const AskSelf& ask) const {
  ask(wire::wrap(wire::DeregisterProducerT{.topic = raw(topic_), .writer = raw(header_.writer)}));
}

}  // namespace runnel::broker
