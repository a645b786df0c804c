#include "broker/log/writers.h"

#include "broker/common/limits.h"
#include "stream/base/logging.h"

namespace runnel::broker {
namespace {

// A writer has a segment for each unanswered flush at most, and abandons some when its disk fails.
constexpr std::size_t max_open_segments = 4 * wire::max_unanswered_flushes;

}  // namespace

Writers::Writers(Context& context, Topics& topics, std::function<void(Topic&)> changed)
    : context_{context}, topics_{topics}, changed_{std::move(changed)} {
  for (const Writer& writer : context_.catalog.writers()) {
    writers_[writer.id] = writer;
    Topic* const topic = topics_.find(writer.topic);
    if (writer.lost()) lost_.emplace(writer.lost_at, writer.id);
    if (!writer.lost() && topic != nullptr) ++topic->open_writers;
  }
  for (const OpenSegment& segment : context_.catalog.open_segments()) {
    segments_[segment.id] = segment;
    writers_.at(segment.writer).open_segments.insert(segment.id);
  }
}

void Writers::add(ClientId client, Topic& topic, WriterId id) {
  if (writers_.contains(id)) {
    at(client, topic.key, id);
    return;
  }
  if (writers_.size() >= context_.thresholds.writers && !lost_.empty()) {
    rare_path<"writers: a dead one makes room">();
    forget(writers_.at(lost_.begin()->second));
  }
  limits::check("writers", writers_.size() + 1, context_.thresholds.writers);
  context_.catalog.save_writer(writers_[id] = {.id = id, .topic = topic.key, .client = client});
  if (topic.open_writers++ == 0 && (!topic.had_writer || topic.lost_writers > 0)) {
    topic.had_writer = true;
    topic.lost_writers = 0;
    context_.catalog.save_topic(topic);
  }
}

Writer& Writers::at(ClientId client, TopicKey topic, WriterId id) {
  const auto found = writers_.find(id);
  if (found == writers_.end()) {
    throw Error{ErrorCode::closed,
                "the broker does not know this writer: it was closed, or away for too long",
                Outcome::unknown};
  }
  if (found->second.client != client || found->second.topic != topic) {
    throw Error{ErrorCode::bad_notification, "the writer belongs to another client or topic"};
  }
  return found->second;
}

void Writers::close(ClientId client, TopicKey topic, WriterId id, bool abandoned) {
  if (!writers_.contains(id)) return;
  Writer& writer = at(client, topic, id);
  take_back(writer);
  if (abandoned) {
    give_up(writer);
  } else if (Topic* const open = topics_.find(topic)) {
    count_out(*open);
  }
  forget(writer);
}

void Writers::count_out(Topic& topic) {
  require(topic.open_writers > 0, "a topic counts each of its open writers");
  --topic.open_writers;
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
  context_.permits.allow_create(writer.client, topic.id, id);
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
  context_.permits.revoke_create(writer.client, id);
  context_.catalog.seal_segment(id);
  context_.rounds.push(writer.client, wire::wrap(wire::SealedT{.segment = raw(id)}));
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
  for (auto& [id, writer] : writers_) {
    if (context_.rounds.is_connected(writer.client)) {
      ticks_away_.erase(id);
      take_back(writer);
    } else if (!writer.lost() && ++ticks_away_[id] > context_.config.ticks_per_session()) {
      give_up(writer);
    }
  }
  const Duration memory = context_.thresholds.lost_writer_memory;
  while (!lost_.empty() && lost_.begin()->first < context_.clock.for_age(memory) - memory) {
    rare_path<"writers: a dead one is forgotten in time">();
    forget(writers_.at(lost_.begin()->second));
  }
}

void Writers::give_up(Writer& writer) {
  ticks_away_.erase(writer.id);
  seal_all(writer);
  lost_.emplace(writer.lost_at = context_.clock.for_commit(), writer.id);
  context_.catalog.save_writer(writer);
  Topic* const topic = topics_.find(writer.topic);
  if (topic == nullptr) return;
  log(LogLevel::warning, "a writer of topic {} went away without closing", quote(topic->name));
  count_out(*topic);
  ++topic->lost_writers;
  context_.catalog.save_topic(*topic);
  changed_(*topic);
}

void Writers::take_back(Writer& writer) {
  if (!writer.lost()) return;
  rare_path<"writers: one that was given up on returns">();
  lost_.erase({std::exchange(writer.lost_at, {}), writer.id});
  context_.catalog.save_writer(writer);
  Topic* const topic = topics_.find(writer.topic);
  if (topic == nullptr) return;
  ++topic->open_writers;
  if (topic->lost_writers > 0) --topic->lost_writers;
  context_.catalog.save_topic(*topic);
}

void Writers::forget(Writer& writer) {
  Topic* const topic = topics_.find(writer.topic);
  const WriterId id = writer.id;
  seal_all(writer);
  context_.catalog.forget_writer(id);
  lost_.erase({writer.lost_at, id});
  ticks_away_.erase(id);
  failures_.erase(id);
  writers_.erase(id);
  if (topic != nullptr) changed_(*topic);
}

void Writers::topic_deleted(TopicKey topic) {
  for (auto& [id, writer] : writers_) {
    if (writer.topic == topic) seal_all(writer);
  }
}

}  // namespace runnel::broker
