// Following a topic, as server-sent events.
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "gateway/http/reading.h"
#include "gateway/http/services.h"

namespace runnel::gateway {
namespace {

using async::Places;

constexpr auto heartbeat_interval = 15s;
// An event's id has an offset for each, and must fit a header.
constexpr std::size_t max_followed_partitions = 256;
constexpr std::size_t records_per_turn = 1000;
constexpr std::size_t bytes_per_turn = 256_KiB;

Places starting_places(const TopicInfo& topic, const Call& call) {
  const Fields query = call.parameters();
  query.allow_only({"partition", "from"});
  // Last-Event-ID overrides it, and the topic may have been made again since it was chosen.
  const From from = place_in(query, "from", From::end());
  const From used = call.exchange.header("Last-Event-ID").empty() ? from : From::start();
  Places places;
  if (const auto only = query.number("partition", 0, UINT32_MAX)) {
    const auto index = static_cast<std::uint32_t>(*only);
    places[index] = offset_at(topic, index, used);
  } else {
    for (const PartitionInfo& partition : topic.partitions)
      places[partition.index] = offset_at(topic, partition.index, used);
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
    checked_offset(topic, index, offset);
  }
  return true;
}

/// Events that all streams at the same places send alike.
struct SharedEvents {
  Places before;
  Places after;
  LongAnswer::Text text;
};

class EventStream {
 public:
  EventStream(Call& call, KnownTopic topic)
      : call_{call},
        topic_{std::move(topic)},
        id_start_{fmt::format("id: {}:", topic_.info.id.to_string())},
        places_{starting_places(topic_.info, call)} {}

  Async<> run() {
    const std::string_view last_id = call_.exchange.header("Last-Event-ID");
    const bool replaced = !last_id.empty() && !resume(places_, topic_.info, last_id);
    co_await call_.exchange.begin_stream("text/event-stream");
    if (call_.exchange.method() == "HEAD") co_return;
    // Either way an id goes first, so that a client that reconnects at once misses nothing.
    std::string text = id_line() + '\n';
    if (replaced) {
      text = event("replaced", boost::json::object{{"message",
                                                    "the topic was deleted and made again: the "
                                                    "stream goes on from the new one's start"}});
    }
    co_await call_.exchange.stream(text);
    text.clear();
    try {
      co_await follow();
    } catch (const Error& error) {
      text = event("failure", boost::json::object{{"error", error.what()}});
    }
    co_await call_.exchange.stream(text);
    co_await call_.exchange.end_stream();
  }

 private:
  Async<> follow() {
    const auto tail = call_.services.clients.tails->follow(topic_);
    async::Waiter& waiter = call_.exchange.waiter();
    for (Instant beat = deadline_after(heartbeat_interval); !waiter.cancelled();) {
      co_await tail->wait(places_, waiter, beat);
      for (const auto& [partition, offset] : places_) {
        if (offset < tail->end(partition)) co_await send_next(partition, tail->end(partition));
      }
      if (async::now() < beat) continue;
      call_.exchange.renew_time_for_answer();
      co_await call_.exchange.stream(":\n\n");
      beat = deadline_after(heartbeat_interval);
    }
  }

  Async<> send_next(std::uint32_t partition, Offset end) {
    const async::SharedReads::Wanted wanted{partition, places_[partition], end, records_per_turn,
                                            bytes_per_turn};
    const auto fetched = co_await call_.services.clients.reads.fetch(topic_, wanted);
    call_.exchange.renew_time_for_answer();
    const auto* const known = std::any_cast<std::shared_ptr<SharedEvents>>(&fetched->rendered);
    std::shared_ptr<SharedEvents> events = known != nullptr ? *known : nullptr;
    if (events && events->before == places_) {
      places_ = events->after;
    } else {
      events = co_await render(*fetched, places_[partition]);
    }
    co_await call_.exchange.stream(events->text.bytes);
  }

  /// Returns the end of the events, having sent the rest if they are long.
  Async<std::shared_ptr<SharedEvents>> render(const async::Fetched& fetched, Offset& next) {
    const auto events = std::make_shared<SharedEvents>();
    events->before = places_;
    LongAnswer answer = co_await LongAnswer::open(call_, true);
    for (const auto& part : fetched.parts) {
      if (const Gap* gap = std::get_if<Gap>(&part)) {
        next = gap->end_offset;
        answer.add(event("gap", gap_to_json(*gap)));
        continue;
      }
      for (Batch batch = std::get<Batch>(part); !batch.empty(); batch.pop_front()) {
        const RecordView record = batch.view(batch.next, batch.first_offset);
        next = record.offset + 1;
        answer.add(id_line() + "data: ");
        co_await add_record(answer, record);
        answer.add("\n\n");
      }
    }
    events->after = places_;
    events->text = answer.take_rest();
    if (!answer.has_flushed()) fetched.rendered = events;
    co_return events;
  }

  [[nodiscard]] std::string id_line() const {
    std::string line = id_start_;
    for (const auto& [index, offset] : places_) line += std::to_string(offset) + ',';
    line.back() = '\n';
    return line;
  }

  // JSON has no raw line ends, so no record can start a field of its own.
  [[nodiscard]] std::string event(std::string_view kind, const boost::json::value& data) const {
    return fmt::format("{}event: {}\ndata: {}\n\n", id_line(), kind, boost::json::serialize(data));
  }

  Call& call_;
  const KnownTopic topic_;
  const std::string id_start_;
  Places places_;
};

}  // namespace

Async<Response> follow_topic(Call& call) {
  KnownTopic topic = co_await call.services.clients.admin.describe_topic(call.name);
  EventStream stream{call, std::move(topic)};
  co_await stream.run();
  co_return already_sent();
}

}  // namespace runnel::gateway
