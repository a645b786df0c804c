#include "broker/writers.h"

#include "broker/limits.h"
#include "stream/logging.h"

namespace runnel::broker {
namespace {

// A writer has a segment for each unanswered flush at most, and abandons some when its disk fails.
constexpr std::size_t max_open_segments = 4 * wire::max_unanswered_flushes;

}  // namespace

Writers::Writers(Context& context, Topics& topics, std::function<void(Topic&)> changed)
    : context_{context}, topics_{topics}, changed_{std::move(changed)} {
  for (const Writer& writer : context_.catalog.writers()) {
    writers_[writer.id] = writer;
    if (!writer.lost()) ++topics_.at(writer.topic).open_writers;
  }
  for (const OpenSegment& segment : context_.catalog.open_segments()) {
    segments_[segment.id] = segment;
    writers_.at(segment.writer).open_segments.insert(segment.id);
  }
}

void Writers::add(ClientId client, Topic& topic, WriterId id) {
  if (writers_.contains(id)) {
    at(client, topic, id);
    return;
  }
  limits::check("writers", writers_.size() + 1, limits::writers);
  context_.catalog.save_writer(writers_[id] = {.id = id, .topic = topic.key, .client = client});
  if (topic.open_writers++ == 0 && (!topic.had_writer || topic.lost_writers > 0)) {
    topic.had_writer = true;
    topic.lost_writers = 0;
    context_.catalog.save_topic(topic);
  }
}

Writer& Writers::at(ClientId client, const Topic& topic, WriterId id) {
  const auto found = writers_.find(id);
  if (found == writers_.end()) {
    throw Error{ErrorCode::closed,
                "the broker does not know this writer: it was closed, or away for over 7 days",
                Outcome::unknown};
  }
  if (found->second.client != client || found->second.topic != topic.key) {
    throw Error{ErrorCode::bad_notification, "the writer belongs to another client or topic"};
  }
  return found->second;
}

void Writers::close(ClientId client, Topic& topic, WriterId id, bool abandoned) {
  if (!writers_.contains(id)) return;
  Writer& writer = at(client, topic, id);
  take_back(writer);
  if (abandoned) {
    give_up(writer);
  } else {
    --topic.open_writers;
  }
  forget(writer);
}

SegmentId Writers::open_segment(Writer& writer) {
  Topic& topic = topics_.at(writer.topic);
  if (!topic.has_directory) {
    const auto directory = format::topic_directory(context_.config.data_directory, topic.id);
    context_.loop.disk().make_directory(directory);
    context_.loop.disk().sync_directory(directory.parent_path());
    topic.has_directory = true;
  }
  take_back(writer);
  if (writer.open_segments.size() >= max_open_segments) seal(*writer.open_segments.begin());
  const SegmentId id = context_.catalog.add_segment(topic.key, writer.id);
  segments_[id] = {.id = id, .topic = topic.key, .writer = writer.id};
  writer.open_segments.insert(id);
  context_.grants.allow_create(writer.client, topic.id, id);
  return id;
}

OpenSegment* Writers::find_segment(SegmentId id) {
  const auto found = segments_.find(id);
  return found == segments_.end() ? nullptr : &found->second;
}

void Writers::seal(SegmentId id) {
  const auto segment = segments_.extract(id);
  if (!segment) return;
  Writer& writer = writers_.at(segment.mapped().writer);
  writer.open_segments.erase(id);
  context_.grants.revoke_create(writer.client, id);
  context_.catalog.seal_segment(id);
  context_.rounds.push(writer.client,
                       wire::wrap(wire::SealedT{.writer = raw(writer.id), .segment = raw(id)}));
}

void Writers::seal_all(Writer& writer) {
  while (!writer.open_segments.empty()) seal(*writer.open_segments.begin());
}

void Writers::report_failure(SegmentId id, const Error& error) {
  if (const OpenSegment* segment = find_segment(id))
    failures_.insert_or_assign(segment->writer, error);
  seal(id);
}

void Writers::check_failure(const Writer& writer) {
  if (const auto failure = failures_.extract(writer.id)) throw Error{failure.mapped()};
}

std::unordered_map<ClientId, std::uint32_t> Writers::count_by_client() const {
  std::unordered_map<ClientId, std::uint32_t> counts;
  for (const auto& [id, writer] : writers_) ++counts[writer.client];
  return counts;
}

void Writers::tick() {
  const Timestamp forget_before = context_.loop.wall_time() - limits::lost_writer_memory;
  for (auto next = writers_.begin(); next != writers_.end();) {
    Writer& writer = (next++)->second;
    if (context_.rounds.is_connected(writer.client)) {
      ticks_away_.erase(writer.id);
      take_back(writer);
    } else if (!writer.lost()) {
      if (++ticks_away_[writer.id] > context_.config.ticks_per_session()) give_up(writer);
    } else if (writer.lost_at < forget_before) {
      forget(writer);
    }
  }
}

void Writers::give_up(Writer& writer) {
  Topic& topic = topics_.at(writer.topic);
  log(LogLevel::warning, "a writer of topic {} went away without closing", quote(topic.name));
  ticks_away_.erase(writer.id);
  seal_all(writer);
  writer.lost_at = context_.loop.wall_time();
  --topic.open_writers;
  ++topic.lost_writers;
  context_.catalog.save_writer(writer);
  context_.catalog.save_topic(topic);
  changed_(topic);
}

void Writers::take_back(Writer& writer) {
  if (!writer.lost()) return;
  Topic& topic = topics_.at(writer.topic);
  writer.lost_at = {};
  ++topic.open_writers;
  if (topic.lost_writers > 0) --topic.lost_writers;
  context_.catalog.save_writer(writer);
  context_.catalog.save_topic(topic);
}

void Writers::forget(Writer& writer) {
  Topic& topic = topics_.at(writer.topic);
  const WriterId id = writer.id;
  seal_all(writer);
  context_.catalog.forget_writer(id);
  ticks_away_.erase(id);
  failures_.erase(id);
  writers_.erase(id);
  changed_(topic);
}

void Writers::forget_topic(TopicKey topic) {
  for (auto next = writers_.begin(); next != writers_.end();) {
    Writer& writer = (next++)->second;
    if (writer.topic == topic) forget(writer);
  }
}

}  // namespace runnel::broker
