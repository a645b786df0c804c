// Publishing, reading and following.

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "gateway/draft.h"
#include "gateway/services.h"
#include "stream/messages.h"

namespace runnel::gateway {
namespace {

constexpr auto poll_slice = 100ms;
constexpr auto heartbeat_interval = 15s;
// An event's id has an offset for each, and must fit a header.
constexpr std::size_t max_followed_partitions = 256;

std::vector<RecordPosition> publish_draft(Producer& producer, const std::string& topic,
                                          const Draft& draft) try {
  return producer.publish_all(topic, draft.records);
} catch (const Error& error) {
  // The producer's writer may date from before a deletion, which is no concern of this request.
  if (error.code() != ErrorCode::topic_deleted) throw;
  return producer.publish_all(topic, draft.records);
}

void publish_records(Clients& clients, const Call& call) {
  Draft draft;
  for (const Fields& fields : call.fields().one_or_many("records")) {
    fields.allow_only({"value", "value_base64", "key", "key_base64", "headers", "partition"});
    draft.add(fields);
  }
  boost::json::array places;
  for (const RecordPosition& place : publish_draft(clients.producer, call.name, draft))
    places.push_back({{"partition", place.partition}, {"offset", place.offset}});
  call.answer(boost::json::object{{"records", std::move(places)}}, 201);
}

boost::json::value gap_to_json(const Gap& gap) {
  return {{"partition", gap.partition},
          {"first_offset", gap.first_offset},
          {"end_offset", gap.end_offset},
          {"message", gap.message}};
}

Offset offset_at(const TopicInfo& topic, std::uint32_t partition, From from) {
  check_partition(topic.name, partition, topic.partitions.size());
  if (from.kind == From::Kind::offset) return from.value;
  const PartitionInfo& range = topic.partitions[partition];
  return from.kind == From::Kind::start ? range.first_offset : range.end_offset;
}

// A reader is opened by name, so the topic may have been made again since it was described.
StreamReader open_reader(Consumer& consumer, const TopicInfo& topic, const ReaderOptions& options) {
  StreamReader reader = consumer.open_topic(topic.name, options);
  for (const PartitionName& partition : reader.assignment()) {
    if (partition.id != topic.partition_id(partition.index))
      throw make_error(ErrorCode::topic_deleted, "topic {} was deleted", quote(topic.name));
  }
  return reader;
}

void read_records(Clients& clients, const Call& call) {
  const Fields query = call.parameters();
  query.allow_only({"partition", "from", "limit", "wait_ms"});
  const TopicInfo topic = clients.admin.describe_topic(call.name);
  if (query.find("partition") == nullptr && topic.partitions.size() > 1)
    throw Refusal{400, "the topic has several partitions: name one with 'partition'"};
  const auto partition =
      static_cast<std::uint32_t>(query.number("partition", 0, UINT32_MAX).value_or(0));
  const std::size_t limit = query.number("limit", 1, http_limits::records).value_or(100);
  const Instant deadline =
      deadline_after(1ms * query.number("wait_ms", 0, http_limits::long_poll.count()).value_or(0));
  Offset next = offset_at(topic, partition, place_in(query, "from", From::start()));
  boost::json::array records;
  boost::json::array gaps;
  StreamReader reader = open_reader(clients.consumer, topic,
                                    {.from = From::offset(next),
                                     .until = Until::never,
                                     .partitions = {partition},
                                     .read_ahead_bytes = 1_MiB,
                                     .on_gap = [&](const Gap& gap) {
                                       gaps.push_back(gap_to_json(gap));
                                       next = gap.end_offset;
                                     }});
  std::size_t bytes = 0;
  const auto wants_more = [&] { return records.size() < limit && bytes < http_limits::body_bytes; };
  const auto may_wait = [&] {
    return records.empty() && std::chrono::steady_clock::now() < deadline &&
           !call.exchange.abandoned();
  };
  while (wants_more() && (next < topic.partitions[partition].end_offset || may_wait())) {
    for (const RecordView& record : reader.poll(poll_slice, limit - records.size())) {
      if (!wants_more()) break;
      records.push_back(to_json(record));
      bytes += record.value.size() + record.key.value_or("").size();
      for (const Header header : record.headers) bytes += header.name.size() + header.value.size();
      next = record.offset + 1;
    }
  }
  call.answer({{"records", std::move(records)},
               {"gaps", std::move(gaps)},
               {"next_offset", next},
               {"topic_id", topic.id.to_string()}});
}

/// For each partition that is followed, the next offset.
using Places = std::map<std::uint32_t, Offset>;

Places starting_places(const TopicInfo& topic, const Call& call) {
  const Fields query = call.parameters();
  query.allow_only({"partition", "from"});
  const From from = place_in(query, "from", From::end());
  Places places;
  if (const auto only = query.number("partition", 0, UINT32_MAX)) {
    const auto index = static_cast<std::uint32_t>(*only);
    places[index] = offset_at(topic, index, from);
  } else {
    for (const PartitionInfo& partition : topic.partitions)
      places[partition.index] = offset_at(topic, partition.index, from);
  }
  if (places.size() > max_followed_partitions)
    throw Refusal{400, "the topic has over 256 partitions: name one with 'partition'"};
  return places;
}

/// An event's id is "UUID:OFFSET,OFFSET,...". Returns false if the UUID is another topic's.
bool resume(Places& places, const TopicInfo& topic, std::string_view last_id) {
  const std::string own = topic.id.to_string();
  const auto foreign = [] {
    return Refusal{400,
                   "Last-Event-ID is not from this stream: it must be the topic's id, a colon and "
                   "an offset for each partition"};
  };
  if (last_id.find(':') != own.size()) throw foreign();
  if (!last_id.starts_with(own)) {
    for (auto& [index, offset] : places) offset = 0;
    return false;
  }
  boost::system::error_code error;
  const boost::json::value offsets =
      boost::json::parse(fmt::format("[{}]", last_id.substr(own.size() + 1)), error);
  if (error || offsets.get_array().size() != places.size()) throw foreign();
  const auto* given = offsets.get_array().begin();
  for (auto& [index, offset] : places) {
    offset = (given++)->to_number<Offset>(error);
    if (error) throw foreign();
  }
  return true;
}

void follow(Clients& clients, const Call& call) {
  const TopicInfo topic = clients.admin.describe_topic(call.name);
  const std::string_view last_id = call.exchange.header("Last-Event-ID");
  Places places = starting_places(topic, call);
  const bool replaced = !last_id.empty() && !resume(places, topic, last_id);
  const std::string id_start = fmt::format("id: {}:", topic.id.to_string());
  std::string text;
  const auto add_id = [&] {
    text += id_start;
    for (const auto& [index, offset] : places) text += std::to_string(offset) + ',';
    text.back() = '\n';
  };
  // JSON has no raw line ends, so no record can start a field of its own.
  const auto add_event = [&](std::string_view kind, const boost::json::value& data) {
    add_id();
    text += fmt::format("{}data: {}\n\n", kind, boost::json::serialize(data));
  };
  ReaderOptions options{.from = From::end(),
                        .until = Until::never,
                        .read_ahead_bytes = 1_MiB,
                        .on_gap = [&](const Gap& gap) {
                          places[gap.partition] = gap.end_offset;
                          add_event("event: gap\n", gap_to_json(gap));
                        }};
  for (const auto& [index, offset] : places) options.partitions.push_back(index);
  StreamReader reader = open_reader(clients.consumer, topic, options);
  for (const auto& [index, offset] : places) reader.seek(call.name, From::offset(offset), index);

  if (!call.exchange.begin_stream("text/event-stream")) return;
  // Either way an id goes first, so that a client that reconnects at once misses nothing.
  if (replaced) {
    add_event(
        "event: replaced\n",
        boost::json::object{
            {"message",
             "the topic was deleted and made again: the stream goes on from the new one's start"}});
  } else {
    add_id();
    text += '\n';
  }
  try {
    for (Instant beat = deadline_after(heartbeat_interval); !call.exchange.abandoned();) {
      if (std::chrono::steady_clock::now() >= beat) {
        text += ":\n\n";
        beat = deadline_after(heartbeat_interval);
      }
      if (!call.exchange.stream(std::exchange(text, {}))) return;
      for (const RecordView& record : reader.poll(poll_slice, 1000)) {
        places[record.partition] = record.offset + 1;
        add_event("", to_json(record));
      }
    }
  } catch (const Error& error) {
    add_event("event: failure\n", boost::json::object{{"error", error.what()}});
    call.exchange.stream(text);
  }
}

}  // namespace

void add_record_routes(Routes& routes, Services& services) {
  Clients& clients = services.clients;
  routes.push_back({"POST", "/v1/topics/{}/records", Needs::token,
                    std::bind_front(publish_records, std::ref(clients))});
  routes.push_back({"GET", "/v1/topics/{}/records", Needs::reading,
                    std::bind_front(read_records, std::ref(clients))});
  routes.push_back(
      {"GET", "/v1/topics/{}/events", Needs::reading, std::bind_front(follow, std::ref(clients))});
}

}  // namespace runnel::gateway
