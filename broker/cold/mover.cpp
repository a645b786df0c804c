#include "broker/cold/mover.h"

#include "broker/log/seek.h"

namespace runnel::broker {
namespace {

// A record moves late by at most this part of `cold_after`.
constexpr int looks_per_age = 16;

}  // namespace

Mover::Mover(Context& context, Topics& topics, Writers& writers, ColdObjects& objects,
             Janitor& janitor, std::function<bool()> is_reachable)
    : context_{context},
      topics_{topics},
      writers_{writers},
      objects_{objects},
      janitor_{janitor},
      is_reachable_{std::move(is_reachable)},
      looks_{
          context.scheduler,
          std::bind_front(&Mover::look, this),
          {.longest_pause = 10 * context.config.tick(), .may_run = [this] { return may_begin(); }}},
      outage_{context.config.tick(), 32 * context.config.tick()} {
  using enum TopicChange;
  topics_.on({flushed}, [this](const Topic& topic) {
    if (topic.cold_after > 0s) looks_.in(topic.cold_after, topic.key);
  });
  topics_.on({altered, times_corrected, copy_ended}, std::bind_front(&Mover::look_now, this));
  topics_.on({deleting}, [this](const Topic& topic) { looks_.cancel(topic.key); });
  for (const auto& [key, topic] : topics_.all()) look_now(topic);
}

void Mover::look_now(const Topic& topic) {
  if (topic.cold_after > 0s) looks_.at_once(topic.key);
}

bool Mover::may_begin() const {
  return is_reachable_() && !outage_.holds(context_.loop.now()) &&
         moves_.size() < context_.thresholds.uploads_at_once;
}

bool Mover::must_keep_files() const {
  return context_.upper.is_being_backed_up() || context_.is_read_only();
}

std::optional<Error> Mover::trouble() const {
  return outage_.failure() || stuck_.empty() ? outage_.failure()
                                             : stuck_.begin()->second.second.failure();
}

void Mover::tick() {
  std::erase_if(stuck_, [this](const auto& entry) {
    const Topic* const topic = topics_.find(entry.second.first);
    return topic == nullptr || topic->cold_after == 0s ||
           !context_.segment_table.is_sealed(entry.first);
  });
  // With nothing left to upload, no success would ever end the outage.
  if (moves_.empty() && !looks_.has_due_work() && !objects_.has_any_leftovers()) outage_.end();
}

Mover::Edge Mover::edge_of(const Topic& topic) {
  const Duration age = topic.cold_after;
  const Timestamp old = context_.clock.for_age(age) - age;
  const Seeker::Edge young = context_.with_history(
      topic.key, [&] { return Seeker{context_.catalog, topic}.first_flush_after(old); });
  Edge edge{young.flush};
  if (young.time) edge.wait = std::clamp(*young.time - old, age / looks_per_age, age);
  // Until it is synced, a buffered flush may yet be dropped.
  return topic.buffered && topic.synced < edge.flush ? Edge{topic.synced} : edge;
}

void Mover::look(TopicKey key) {
  Topic& topic = topics_.at(key);
  if (topic.cold_after == 0s) return;
  if (must_keep_files()) {
    looks_.soon(key);
    return;
  }
  const Edge edge = edge_of(topic);
  if (edge.flush < topic.head.flush) looks_.in(edge.wait, key);
  for (const SegmentId segment : context_.segment_table.open_before(topic.key, edge.flush)) {
    rare_path<"cold: a segment is sealed by age">();
    writers_.seal(segment);
    // The segment stays open if its writer's mandate cannot be ended.
    looks_.soon(key);
  }
  if (begin_moves(topic, edge.flush)) looks_.soon(key);
}

bool Mover::begin_moves(Topic& topic, FlushIndex edge) {
  const std::size_t most = context_.thresholds.uploads_at_once;
  bool any_waits = false;
  for (const auto& segment : context_.segment_table.warm(topic.key, edge, most + stuck_.size())) {
    if (const auto stuck = stuck_.find(segment.id);
        objects_.has_leftovers(segment.id) ||
        (stuck != stuck_.end() && stuck->second.second.holds(context_.loop.now()))) {
      any_waits = true;
      continue;
    }
    // A segment is merged before it goes, since small flushes would fill the catalog for good, and
    // small objects cost many requests.
    if (moves_.size() == most || !context_.upper.has_merged(topic, segment.end, edge)) return true;
    topic.merged = std::max(topic.merged, segment.end);
    context_.topic_table.save_merged_point(topic);
    const StoredObject object = objects_.begin(topic, segment);
    Move& move = moves_[segment.id] = {
        object, std::make_shared<Upload>(context_.config, context_.loop.disk(), object),
        segment.first, segment.end};
    // An object without a row would never be deleted.
    context_.scheduler.after_sync([this, &move] { advance(move); });
  }
  return any_waits;
}

std::optional<SegmentId> Mover::next_to_move(const Topic& topic) {
  if (topic.cold_after == 0s) return std::nullopt;
  // Only merged segments count. The others wait for the Rewriter, which is the caller, and both
  // would wait for ever.
  const auto waiting =
      context_.segment_table.warm(topic.key, std::min(topic.merged, edge_of(topic).flush), 1);
  return waiting.empty() ? std::nullopt : std::optional{waiting[0].id};
}

std::optional<Error> Mover::obstacle_to(SegmentId segment) const {
  if (must_keep_files()) {
    return Error{
        ErrorCode::conflict,
        "its cold records would stay on the disk, since nothing moves while a backup runs"};
  }
  const auto stuck = stuck_.find(segment);
  return stuck == stuck_.end() ? outage_.failure() : stuck->second.second.failure();
}

bool Mover::is_moving(const Topic& topic) const {
  return std::ranges::any_of(
      moves_, [&](const auto& entry) { return entry.second.object.topic_key == topic.key; });
}

void Mover::advance(Move& move) try {
  const Topic* const topic = topics_.find(move.object.topic_key);
  if (topic == nullptr || topic->cold_after == 0s ||
      !context_.segment_table.is_sealed(move.object.segment)) {
    rare_path<"cold: an upload is no longer wanted">();
    return abandon(move);
  }
  if (!move.upload->is_sent()) return run(move, [upload = move.upload] { upload->send_part(); });
  if (move.next < move.end) {
    std::vector<StoredFlush> flushes = next_flushes(*topic, move);
    return run(move, [upload = move.upload, flushes = std::move(flushes),
                      is_last = move.next >= move.end] {
      upload->check(flushes);
      if (is_last) upload->check_the_rest();
    });
  }
  objects_.accept(move.object, {move.first, move.end});
  outage_.end();
  stuck_.erase(move.object.segment);
  end(move);
} catch (const Error& error) {
  fail(move, error);
}

std::vector<StoredFlush> Mover::next_flushes(const Topic& topic, Move& move) {
  std::vector<StoredFlush> flushes;
  std::uint64_t bytes = 0;
  std::size_t visited = 0;
  const FlushIndex first = std::max(std::exchange(move.next, move.end), topic.floor.flush);
  context_.with_history(topic.key, [&] {
    context_.flush_table.scan(topic, first, [&](const StoredFlush& flush) {
      if (flush.index >= move.end) return false;
      if (bytes >= context_.thresholds.cold_part_bytes ||
          ++visited > context_.thresholds.flushes_per_chore) {
        move.next = flush.index;
        return false;
      }
      if (flush.segment == move.object.segment) bytes += flushes.emplace_back(flush).bytes();
      return true;
    });
  });
  move.object.live_bytes += bytes;
  return flushes;
}

void Mover::run(Move& move, Task work) {
  const auto done = [this, &move](const Result<>& result) {
    if (!result) {
      fail(move, result.error());
    } else {
      context_.scheduler.after_sync([this, &move] { advance(move); });
    }
  };
  context_.config.cold->offload(context_.loop, ObjectStore::Lane::uploading, std::move(work),
                                context_.rounds.in_round(done));
}

void Mover::fail(const Move& move, const Error& cause) {
  rare_path<"cold: an upload fails">();
  const StoredObject& object = move.object;
  const Topic* const topic = topics_.find(object.topic_key);
  const Instant now = context_.loop.now();
  const Duration tick = context_.config.tick();
  if (cause.code() == ErrorCode::cold_store_unavailable) {
    outage_.fail(cause, now);
  } else if (topic != nullptr && context_.segment_table.is_sealed(object.segment)) {
    const Error error =
        make_error(cause.code(), "{} of topic {} stays out of the cold store: {}",
                   format::segment_file_name(object.segment), quote(topic->name), cause.what());
    stuck_.try_emplace(object.segment, topic->key, Backoff{2 * tick, 4096 * tick})
        .first->second.second.fail(error, now);
  }
  abandon(move);
}

void Mover::abandon(const Move& move) {
  objects_.abandon(move.object);
  janitor_.delete_failed(move.object);
  end(move);
}

void Mover::end(const Move& move) {
  if (const Topic* const topic = topics_.find(move.object.topic_key)) look_now(*topic);
  moves_.erase(SegmentId{move.object.segment});
}

}  // namespace runnel::broker
