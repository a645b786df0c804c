// Publishing, reading and following.

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <list>

#include "gateway/services.h"
#include "stream/messages.h"

namespace runnel::gateway {
namespace {

constexpr auto poll_slice = 100ms;
constexpr auto heartbeat_interval = 15s;
// An event's id has an offset for each, and must fit a header.
constexpr std::size_t max_followed_partitions = 256;

/// Records with the bytes that they refer to.
class Draft {
 public:
  void add(const Fields& fields) {
    fields.allow_only({"value", "value_base64", "key", "key_base64", "headers", "partition"});
    Record& record = records.emplace_back();
    record.value = keep(fields.required_bytes("value"));
    if (auto key = fields.bytes("key")) record.key = keep(std::move(*key));
    record.partition = fields.number("partition", 0, UINT32_MAX);
    std::vector<Header>& headers = headers_.emplace_back();
    for (const boost::json::value& entry : fields.list("headers")) {
      const Fields header = fields.inner(entry);
      headers.push_back(
          {keep(header.required_bytes("name")), keep(header.required_bytes("value"))});
    }
    record.headers = headers;
  }

  std::vector<Record> records;

 private:
  std::string_view keep(std::string bytes) { return bytes_.emplace_back(std::move(bytes)); }

  std::list<std::string> bytes_;
  std::list<std::vector<Header>> headers_;
};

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
  for (const Fields& fields : call.fields().one_or_many("records")) draft.add(fields);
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
  StreamReader reader = clients.consumer.open_topic(call.name, {.from = From::offset(next),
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
  call.answer({{"records", std::move(records)}, {"gaps", std::move(gaps)}, {"next_offset", next}});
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
  const std::string_view last = call.exchange.header("Last-Event-ID");
  if (last.empty()) return places;
  boost::system::error_code error;
  const boost::json::value offsets = boost::json::parse(fmt::format("[{}]", last), error);
  if (!error && offsets.get_array().size() == places.size()) {
    const auto* given = offsets.get_array().begin();
    for (auto& [index, offset] : places) offset = error ? 0 : (given++)->to_number<Offset>(error);
    if (!error) return places;
  }
  throw Refusal{400, "Last-Event-ID is not from this stream"};
}

void follow(Clients& clients, const Call& call) {
  Places places = starting_places(clients.admin.describe_topic(call.name), call);
  std::string text;
  const auto add_id = [&] {
    text += "id: ";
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
  StreamReader reader = clients.consumer.open_topic(call.name, options);
  for (const auto& [index, offset] : places) reader.seek(call.name, From::offset(offset), index);

  if (!call.exchange.begin_stream("text/event-stream")) return;
  // So that a client that reconnects before the first record misses nothing.
  add_id();
  text += '\n';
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
