// Following a topic, as server-sent events.
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "gateway/http/reading.h"
#include "gateway/http/services.h"

namespace runnel::gateway {
namespace {

using async::Places;

constexpr auto heartbeat_interval = 15s;
// An event's id has an offset for each partition, and must fit into a request header.
constexpr std::size_t max_followed_partitions = 256;
constexpr std::size_t records_per_turn = 1000;
constexpr std::size_t bytes_per_turn = 256_KiB;

Refusal too_many_partitions() {
  return {400, "the topic has over 256 partitions: name one with 'partition'"};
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
  if (error || offsets.get_array().empty() || offsets.get_array().size() > places.size())
    throw foreign();
  const auto* given = offsets.get_array().begin();
  for (auto& [index, offset] : places) {
    // Partitions that were added since are read from their first record.
    offset = given == offsets.get_array().end() ? 0 : (given++)->to_number<Offset>(error);
    if (error) throw foreign();
    checked_offset(topic, index, offset);
  }
  return true;
}

/// The text of some events, which every stream that is at the same places can send unchanged.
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
        id_start_{fmt::format("id: {}:", topic_.info.id.to_string())} {}

  Async<> run() {
    co_await find_starting_places();
    const std::string_view last_id = call_.exchange.header("Last-Event-ID");
    const bool replaced = !last_id.empty() && !resume(places_, topic_.info, last_id);
    co_await call_.exchange.begin_stream("text/event-stream");
    if (call_.exchange.method() == "HEAD") co_return;
    // The stream begins with an id in both cases, so that a client that reconnects at once misses
    // nothing.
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
      call_.visit->check();
    } catch (const Refusal& refusal) {
      text = event("failure", boost::json::object{{"error", refusal.what()}});
    } catch (const Error& error) {
      text = event("failure", boost::json::object{{"error", error.what()}});
    }
    co_await call_.exchange.stream(text);
    co_await call_.exchange.end_stream();
  }

 private:
  Async<> find_starting_places() {
    const Fields query = call_.parameters();
    query.allow_only({"partition", "from", "event_from", "event_to", "mark", "group"});
    window_ = window_in(query);
    // Last-Event-ID overrides the query's start. That start is then not even located, since the
    // topic may have been made again and no longer have it.
    const From chosen = start_in(query, From::end());
    const From from = call_.exchange.header("Last-Event-ID").empty() ? chosen : From::start();
    const auto only = query.number("partition", 0, UINT32_MAX);
    follows_all_ = !only;
    if (!only && topic_.partitions() > max_followed_partitions) throw too_many_partitions();
    Places stored;
    if (call_.query.contains("group")) stored = co_await places_of_group(call_, topic_, from);
    const std::uint64_t end = only ? *only + 1 : topic_.partitions();
    for (std::uint64_t next = only.value_or(0); next < end; ++next) {
      const auto index = static_cast<std::uint32_t>(next);
      if (!stored.contains(index)) {
        const Offset offset = co_await offset_at(call_.services.clients.admin, topic_, index, from);
        stored[index] = offset;
      }
      places_[index] = stored[index];
      if (query.number("mark", 0, 1) == 1) goals_[index] = topic_.info.partitions[index].end_offset;
    }
  }

  Async<> take_on_new_partitions() {
    KnownTopic grown = co_await call_.services.clients.admin.describe_topic(topic_.info.name);
    if (grown.key != topic_.key)
      throw naming_topic({ErrorCode::topic_deleted, ""}, topic_.info.name);
    if (grown.partitions() > max_followed_partitions)
      throw Error{ErrorCode::limit_exceeded, too_many_partitions().what()};
    topic_ = std::move(grown);
    call_.services.clients.tails->follow(topic_);
    for (const PartitionInfo& partition : topic_.info.partitions)
      places_.try_emplace(partition.index, 0);
  }

  Async<> mark_if_caught_up() {
    const auto is_reached = [this](const auto& goal) { return places_[goal.first] >= goal.second; };
    if (goals_.empty() || !std::ranges::all_of(goals_, is_reached)) co_return;
    goals_.clear();
    const std::string text = event("caught-up", boost::json::object{});
    co_await call_.exchange.stream(text);
  }

  Async<> follow() {
    const auto tail = call_.services.clients.tails->follow(topic_);
    async::Waiter& waiter = call_.exchange.waiter();
    for (Instant beat = deadline_after(heartbeat_interval); !waiter.cancelled();) {
      co_await mark_if_caught_up();
      if (follows_all_ && tail->partitions() > places_.size()) co_await take_on_new_partitions();
      co_await tail->wait(places_, waiter, beat);
      for (const auto& [partition, offset] : places_) {
        if (offset < tail->end(partition)) co_await send_next(partition, tail->end(partition));
      }
      if (call_.services.clients.loop.now() < beat) continue;
      call_.exchange.renew_time_for_answer();
      co_await call_.exchange.stream(":\n\n");
      beat = deadline_after(heartbeat_interval);
    }
  }

  Async<> send_next(std::uint32_t partition, Offset end) {
    const async::SharedReads::Wanted wanted{partition,        places_[partition], end,
                                            records_per_turn, bytes_per_turn,     window_};
    const auto fetched = co_await fetch_at_its_pace(call_, topic_, wanted, Duration::max());
    if (const auto goal = goals_.find(partition);
        goal != goals_.end() && wanted.first < goal->second)
      goal->second = std::max(goal->second, fetched->compacted_up_to);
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

  /// Turns what was fetched into events. If they are long it sends most of them itself. Returns the
  /// text that is still to be sent.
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
    next = fetched.end_offset;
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
  KnownTopic topic_;
  const std::string id_start_;
  consumer::EventWindow window_;
  bool follows_all_ = false;
  Places places_;
  /// The places at which the stream sends its event "caught-up". Empty once it has, or if the
  /// client did not ask for that.
  Places goals_;
};

}  // namespace

Async<Response> follow_topic(Call& call) {
  KnownTopic topic = co_await call.services.clients.admin.describe_topic(call.name);
  EventStream stream{call, std::move(topic)};
  co_await stream.run();
  co_return already_sent();
}

}  // namespace runnel::gateway
