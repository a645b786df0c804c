#pragma once

#include <runnel/reader_options.h>

#include "gateway/http/long_answer.h"
#include "stream/protocol/messages.h"

// What reading a page of records and following a topic have in common.
namespace runnel::gateway {

inline Offset checked_offset(const TopicInfo& topic, std::uint32_t partition, Offset offset) {
  const Offset end = topic.partitions.at(partition).end_offset;
  if (offset <= end) return offset;
  throw make_error(ErrorCode::out_of_range,
                   "offset {} is past the end of partition {} of topic {}, which is at {}", offset,
                   partition, quote(topic.name), end);
}

inline Offset offset_at(const TopicInfo& topic, std::uint32_t partition, From from) {
  check_partition(topic.name, partition, topic.partitions.size());
  if (from.kind == From::Kind::offset) return checked_offset(topic, partition, from.value);
  const PartitionInfo& range = topic.partitions[partition];
  return from.kind == From::Kind::start ? range.first_offset : range.end_offset;
}

inline boost::json::value gap_to_json(const Gap& gap) {
  return {{"partition", gap.partition},
          {"first_offset", gap.first_offset},
          {"end_offset", gap.end_offset},
          {"message", gap.message}};
}

inline Async<> add_record(LongAnswer& answer, const RecordView& record) {
  return answer.add_record(json_forms::place_of(record), record.key, record.value, record.headers);
}

Async<Response> follow_topic(Call& call);

}  // namespace runnel::gateway
