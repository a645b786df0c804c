#include "broker/log/cold_objects.h"

#include "stream/base/logging.h"
#include "stream/base/random.h"

namespace runnel::broker {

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
      "will never delete them. If no other store uses them, start once with --adopt-cold-store",
      borrowed, cold_->settings.location);
}

// A broker that looked in the wrong place would report every object as damaged, and would take
// every deletion for done.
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
  for (const StoredObject& object : std::exchange(objects, {})) {
    if (object.is_needed) context_.segment_table.abandon_upload(object);
    context_.object_table.forget(object.id);
  }
}

// Several objects are tried, since any one may have been lost, or deleted by the original of a
// backup.
void ColdObjects::require_moved(const std::vector<StoredObject>& objects) {
  constexpr int most_tries = 16;
  int tries = 0;
  Result<> found;
  for (const StoredObject& object : objects) {
    if (!object.is_readable() || ++tries > most_tries) continue;
    std::array<char, 1> byte{};
    found = attempt([&] { cold_->objects->get(object.key(), 0, byte); });
    if (!failed_with(found, ErrorCode::damaged)) break;
  }
  if (!found) {
    throw make_error(ErrorCode::invalid_argument, "this store's records are not found in {}: {}",
                     cold_->settings.location, found.error().what());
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
  if (const Result<> marked = attempt([&] { marks_.add_all(readable); }); !marked)
    log(LogLevel::warning, "a salvage may not know this store's objects: {}",
        marked.error().what());
}

void ColdObjects::take_up(StoredObject& object) {
  if (const std::uint64_t owner = cold_->settings.owner;
      cold_->settings.adopts && std::exchange(object.owner, owner) != owner)
    context_.object_table.save(object);
  if (object.is_readable()) {
    enter(object);
    return;
  }
  if (object.is_needed) {
    // A missing file shows that the upload had ended well, and that the catalog has lost its last
    // commits. The object is then all that is left.
    const auto path =
        format::segment_path(context_.config.data_directory, object.topic, object.segment);
    const std::vector<std::string> files = context_.loop.disk().list(path.parent_path());
    if (context_.segment_table.is_sealed(object.segment) &&
        std::ranges::count(files, path.filename().native()) == 0) {
      object.live_bytes = object.size;
      verify(object);
      return;
    }
    rare_path<"cold: a start finds an unfinished upload">();
    context_.segment_table.abandon_upload(object);
    object.is_needed = false;
  }
  // Even an unfinished one goes past the claims: this store may be a snapshot, and its original may
  // have finished the upload.
  if (await_deletion(object)) released.push_back(object);
}

StoredObject ColdObjects::begin(const Topic& topic, const SegmentTable::Bounds& segment) {
  // The name is random, so that stores on one prefix never write over each other's objects.
  StoredObject object{{random_id(), topic.id, segment.id, raw(segment.size)}, topic.key};
  object.owner = cold_->settings.owner;
  context_.object_table.save(object);
  context_.segment_table.begin_upload(object);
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
  // with_history() has reported the damage in the catalog. A count that is too high does no harm.
  object.live_bytes = object.size;
}

void ColdObjects::verify(StoredObject& object) {
  object.is_finished = true;
  context_.segment_table.change(object.segment, SegmentState::uploaded);
  context_.object_table.save(object);
  enter(object);
}

void ColdObjects::enter(const StoredObject& object) {
  cold_->index.add(object);
  needed_.insert(object.id);
  checks_.at_once(object.segment);
  has_news_ = true;
  add_bytes(object.topic_key, object.live_bytes);
}

void ColdObjects::abandon(const StoredObject& object) {
  uploads_.erase(object.segment);
  context_.segment_table.abandon_upload(object);
  await_deletion(object);
}

// The row of another store's object stays, in case this store adopts it later.
bool ColdObjects::await_deletion(const StoredObject& object) {
  needed_.erase(object.id);
  if (object.owner != cold_->settings.owner) return false;
  awaited_.emplace(object.topic_key, object.id);
  if (!object.is_finished) leftovers_.emplace(object.segment, object.id);
  return true;
}

bool ColdObjects::stop_awaiting(const StoredObject& object) {
  leftovers_.erase({object.segment, object.id});
  return awaited_.erase({object.topic_key, object.id}) > 0;
}

void ColdObjects::forget(const StoredObject& object) {
  // A mark that cannot be removed does no harm, since a salvage finds no object for it.
  std::ignore = attempt([&] { marks_.remove(object); });
  context_.object_table.forget(object.id);
}

void ColdObjects::drop_if_dead(SegmentId segment) {
  const std::optional<StoredObject> object = readable_object_of(segment);
  if (object && context_.with_history(object->topic_key,
                                      [&] { return context_.segment_table.drop_if_dead(segment); }))
    rare_path<"cold: an object has no flush left">();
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

void ColdObjects::shrink(Topic& topic, const BytesBySegment& bytes) {
  for (const auto& [segment, count] : bytes) {
    if (const auto upload = uploads_.find(segment); upload != uploads_.end()) upload->second = true;
    std::optional<StoredObject> object = readable_object_of(segment);
    if (!object) continue;
    checks_.at_once(segment);
    const std::uint64_t gone = std::min(count, object->live_bytes);
    object->live_bytes -= gone;
    context_.object_table.save_live_bytes(*object);
    add_bytes(topic.key, -gone);
  }
}

void ColdObjects::release_object_of(SegmentId segment) {
  const std::optional<StoredObject> object = readable_object_of(segment);
  if (!object) return;
  has_news_ = true;
  cold_->index.remove(*object);
  add_bytes(object->topic_key, -object->live_bytes);
  // The claims that follow must not leave out an object which a crash could give back to its
  // segment.
  context_.catalog.require(Sync::with_commit);
  if (await_deletion(*object)) released.push_back(*object);
}

}  // namespace runnel::broker
