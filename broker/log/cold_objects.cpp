#include "broker/log/cold_objects.h"

#include "stream/base/logging.h"
#include "stream/base/random.h"

namespace runnel::broker {
namespace {

constexpr int suspects_per_round = 16;

}  // namespace

ColdObjects::ColdObjects(Context& context, Topics& topics) : context_{context}, topics_{topics} {
  std::vector<StoredObject> objects = context_.object_table.all();
  check_location(objects);
  if (cold_ == nullptr) {
    for (const auto& [key, topic] : topics_.all()) {
      if (topic.cold_after > 0s) stranded_.push_back(key);
    }
    if (!stranded_.empty()) log(LogLevel::warning, "{}", complaint());
    return;
  }
  cold_->index.clear();
  for (StoredObject& object : objects) take_up(object);
  mark_all(objects);
  const auto borrowed = std::ranges::count_if(objects, [this](const StoredObject& object) {
    return object.owner != cold_->settings.owner;
  });
  if (borrowed == 0) return;
  log(LogLevel::warning,
      "this data directory is a copy, or was moved: it names {} objects of its original in {}, and "
      "will never "
      "delete them. If no other store uses them, start once with --adopt-cold-store",
      borrowed, cold_->settings.location);
}

// Looking in the wrong place would report all as damaged, and take all deletions for done.
void ColdObjects::check_location(std::vector<StoredObject>& objects) {
  const std::string known = context_.object_table.location();
  if (cold_ != nullptr && cold_->settings.location == known) return;
  const bool adopts = cold_ != nullptr && cold_->settings.adopts;
  if (!adopts && std::ranges::any_of(objects, &StoredObject::is_readable)) {
    throw make_error(ErrorCode::invalid_argument,
                     "this store has records in {}: name that with `cold_store`{}", known,
                     cold_ != nullptr ? ", or add `adopt_cold_store` if they were moved" : "");
  }
  if (cold_ == nullptr) return;
  if (adopts) require_moved(objects);
  context_.object_table.save_location(cold_->settings.location);
  if (adopts || objects.empty()) return;
  log(LogLevel::warning, "up to {} objects that are not needed stay in {}", objects.size(), known);
  for (StoredObject& object : std::exchange(objects, {})) {
    object.state = ObjectState::unneeded;
    context_.object_table.save(object);
    context_.object_table.forget(object.id);
  }
}

// Any one may have been lost, or deleted by the original of a backup.
void ColdObjects::require_moved(const std::vector<StoredObject>& objects) {
  constexpr int most_tries = 16;
  int tries = 0;
  MaybeError failure;
  for (const StoredObject& object : objects) {
    if (!object.is_readable() || ++tries > most_tries) continue;
    std::array<char, 1> byte{};
    failure = failure_of([&] { cold_->objects->get(object.key(), 0, byte); });
    if (!failure || failure->code() != ErrorCode::damaged) break;
  }
  if (failure) {
    throw make_error(ErrorCode::invalid_argument, "this store's records are not found in {}: {}",
                     cold_->settings.location, failure->what());
  }
}

std::string ColdObjects::complaint() const {
  for (const TopicKey key : stranded_) {
    if (const Topic* const topic = topics_.find(key); topic != nullptr && topic->cold_after > 0s) {
      return fmt::format(
          "the old records of topic {} stay on the disk, since the broker has no cold store",
          quote(topic->name));
    }
  }
  return {};
}

void ColdObjects::mark_all(const std::vector<StoredObject>& objects) const {
  std::vector<ColdObject> readable;
  std::ranges::copy_if(objects, std::back_inserter(readable), &StoredObject::is_readable);
  if (const MaybeError failure = failure_of([&] { marks_.add_all(readable); }))
    log(LogLevel::warning, "a salvage may not know this store's objects: {}", failure->what());
}

void ColdObjects::take_up(StoredObject& object) {
  if (const std::uint64_t owner = cold_->settings.owner;
      cold_->settings.adopts && std::exchange(object.owner, owner) != owner)
    context_.object_table.save(object);
  if (object.is_readable()) return enter(object);
  if (object.is_doomed()) return queue_for_deletion(object, released);
  // If the catalog has lost its last commits, the object is all that is left.
  const auto path =
      format::segment_path(context_.config.data_directory, object.topic, object.segment);
  const std::vector<std::string> files = context_.loop.disk().list(path.parent_path());
  if (!context_.segment_table.is_sealed(object.segment) ||
      std::ranges::count(files, path.filename().native()) > 0) {
    rare_path<"cold: a start finds an unfinished upload">();
    // If this store is a snapshot, its original may have finished that upload.
    return doom(object, ObjectState::abandoned, released);
  }
  object.live_bytes = object.size;
  verify(object);
}

StoredObject ColdObjects::begin(const Topic& topic, const SegmentTable::Warm& segment) {
  const StoredObject object{{random_id(), topic.id, segment.id, raw(segment.end)},
                            topic.key,
                            0,
                            ObjectState::uploading,
                            cold_->settings.owner};
  context_.object_table.save(object);
  needed_.insert(object.id);
  uploads_[segment.id] = false;
  return object;
}

void ColdObjects::accept(StoredObject object, std::pair<FlushIndex, FlushIndex> flushes) {
  recount(object, flushes);
  uploads_.erase(object.segment);
  verify(object);
}

// shrink() takes off the bytes of each row that goes from now on. So the count must be that of the
// rows that there are now, which includes those below the floor that wait to be pruned.
void ColdObjects::recount(StoredObject& object, std::pair<FlushIndex, FlushIndex> flushes) try {
  const Topic& topic = topics_.at(object.topic_key);
  context_.with_history(topic.key, [&] {
    const FlushIndex floor = topic.floor.flush;
    const std::uint64_t unpruned = context_.flush_table.bytes_in(topic, object.segment, 0, floor);
    if (unpruned == 0 && !uploads_.at(object.segment)) return;
    rare_path<"cold: an object is counted again">();
    object.live_bytes =
        unpruned + context_.flush_table.bytes_in(topic, object.segment,
                                                 std::max(flushes.first, floor), flushes.second);
  });
} catch (const Error&) {
  // It is damage in the catalog, which has been reported.
  object.live_bytes = object.size;
}

void ColdObjects::verify(StoredObject& object) {
  object.state = ObjectState::verified;
  context_.object_table.save(object);
  enter(object);
}

void ColdObjects::enter(const StoredObject& object) {
  cold_->index.add(object);
  needed_.insert(object.id);
  suspects_.emplace(object.topic_key, object.segment);
  has_news_ = true;
  add_bytes(object.topic_key, object.live_bytes);
  if (object.state == ObjectState::verified) with_files.push_back(object);
}

void ColdObjects::abandon(StoredObject object) {
  uploads_.erase(object.segment);
  doom(object, ObjectState::abandoned, failed);
}

void ColdObjects::doom(StoredObject& object, ObjectState state, std::deque<StoredObject>& queue) {
  object.state = state;
  context_.object_table.save(object);
  needed_.erase(object.id);
  queue_for_deletion(object, queue);
}

// The row of another's object stays, in case this store adopts it later.
void ColdObjects::queue_for_deletion(const StoredObject& object, std::deque<StoredObject>& queue) {
  if (object.owner != cold_->settings.owner) return;
  queue.push_back(object);
  awaited_.emplace(object.topic_key, object.id);
  if (object.state == ObjectState::abandoned) leftovers_.emplace(object.segment, object.id);
}

bool ColdObjects::stop_awaiting(const StoredObject& object) {
  leftovers_.erase({object.segment, object.id});
  return awaited_.erase({object.topic_key, object.id}) > 0;
}

void ColdObjects::forget(const StoredObject& object) {
  // A mark that stays names nothing that a salvage could find.
  std::ignore = failure_of([&] { marks_.remove(object); });
  context_.object_table.forget(object.id);
}

bool ColdObjects::drop_dead_segments() {
  bool any = false;
  for (int count = 0; count < suspects_per_round && !suspects_.empty(); ++count) {
    const std::pair<TopicKey, SegmentId> suspect = suspects_.extract(suspects_.begin()).value();
    if (topics_.find(suspect.first) == nullptr) continue;
    try {
      if (!context_.with_history(
              suspect.first, [&] { return context_.segment_table.drop_if_dead(suspect.second); }))
        continue;
      rare_path<"cold: an object has no flush left">();
      any = true;
    } catch (const Error&) {
      // It is damage in the catalog, which has been reported.
      continue;
    }
  }
  return any;
}

void ColdObjects::add_bytes(TopicKey key, std::uint64_t difference) {
  Topic* const topic = topics_.find(key);
  if (topic == nullptr) return;
  topic->bytes_in_objects += difference;
  topics_.publish(TopicChange::cold_bytes_changed, *topic);
}

std::optional<StoredObject> ColdObjects::readable_object_of(SegmentId segment) {
  return context_.is_cold(segment) ? context_.object_table.of_segment(segment) : std::nullopt;
}

void ColdObjects::file_removed(SegmentId segment) {
  std::optional<StoredObject> object = readable_object_of(segment);
  if (!object) return;
  object->state = ObjectState::alone;
  context_.object_table.save(*object);
}

void ColdObjects::shrink(Topic& topic, const BytesBySegment& bytes) {
  for (const auto& [segment, count] : bytes) {
    if (const auto upload = uploads_.find(segment); upload != uploads_.end()) upload->second = true;
    std::optional<StoredObject> object = readable_object_of(segment);
    if (!object) continue;
    suspects_.emplace(topic.key, segment);
    const std::uint64_t gone = std::min(count, object->live_bytes);
    object->live_bytes -= gone;
    context_.object_table.save_live_bytes(*object);
    add_bytes(topic.key, -gone);
  }
}

void ColdObjects::segment_gone(SegmentId segment) {
  std::optional<StoredObject> object = readable_object_of(segment);
  if (!object) return;
  has_news_ = true;
  cold_->index.remove(*object);
  add_bytes(object->topic_key, -object->live_bytes);
  doom(*object, ObjectState::unneeded, released);
}

}  // namespace runnel::broker
