#pragma once

#include <runnel/reader_options.h>

#include "async/admin.h"
#include "consumer/engine/notified_batch.h"
#include "gateway/http/long_answer.h"
#include "gateway/http/services.h"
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

inline Async<Offset> offset_at(async::Admin& admin, const KnownTopic& topic,
                               std::uint32_t partition, From from) {
  check_partition(topic.info.name, partition, topic.partitions());
  const PartitionInfo& range = topic.info.partitions[partition];
  if (from.kind == From::Kind::start) co_return range.first_offset;
  if (from.kind == From::Kind::end) co_return range.end_offset;
  if (from.kind == From::Kind::offset) co_return checked_offset(topic.info, partition, from.value);
  // The topic may have grown since it was described.
  const Offset found = co_await admin.locate(topic, partition, from);
  co_return std::min(found, range.end_offset);
}

/// `from`, or else the first record that `event_from` wants.
inline From start_in(const Fields& query, From otherwise) {
  const std::optional<Timestamp> event = query.time("event_from");
  return place_in(query, "from", event ? From::event_time(*event) : otherwise);
}

inline consumer::EventWindow window_in(const Fields& query) {
  const auto bound = [&](std::string_view name) -> std::optional<From> {
    const std::optional<Timestamp> time = query.time(name);
    return time ? std::optional{From::event_time(*time)} : std::nullopt;
  };
  return consumer::EventWindow::between(bound("event_from"), bound("event_to"));
}

/// Reads within the user's limit on bytes a second. The user's reads go one at a time, so that
/// several cannot spend the same allowance.
inline Async<std::shared_ptr<const async::Fetched>> fetch_at_its_pace(
    Call& call, const KnownTopic& topic, const async::SharedReads::Wanted& wanted,
    Duration patience) {
  async::Mutex::Lock turn;
  if (call.visit->has_a_pace()) turn = co_await call.visit->take_turn(patience);
  auto fetched = co_await call.services.clients.reads.fetch(topic, wanted);
  call.visit->check();
  call.visit->spend_ahead(fetched->bytes);
  co_return fetched;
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

/// Where the request's `group` is in each partition. In one that it has never read, it is first put
/// at `from`, as a member that joins would be.
Async<async::Places> places_of_group(Call& call, const KnownTopic& topic, From from);

Async<Response> follow_topic(Call& call);

}  // namespace runnel::gateway
