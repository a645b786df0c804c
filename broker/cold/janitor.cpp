#include "broker/cold/janitor.h"

#include "stream/io/segments.h"

namespace runnel::broker {
namespace {

StoredObject take_first(std::deque<StoredObject>& objects) {
  const StoredObject first = objects.front();
  objects.pop_front();
  return first;
}

}  // namespace

Janitor::Janitor(Context& context, Topics& topics, ColdObjects& objects, ClaimKeeper& claims)
    : context_{context},
      topics_{topics},
      objects_{objects},
      claims_{claims},
      removals_{{}, {}},
      deletions_{context.config.tick(), 32 * context.config.tick()} {}

void Janitor::tick() {
  if (put_off_.empty() && objects_.with_files.empty() && !is_removing_) removals_.end();
  if (!objects_.awaits_any_deletion() && objects_.failed.empty() && !is_deleting_) deletions_.end();
  for (const StoredObject& object : std::exchange(put_off_, {}))
    objects_.with_files.push_back(object);
  while (!watched_.empty() && watched_.begin()->first <= context_.loop.now())
    objects_.failed.push_back(watched_.extract(watched_.begin()).mapped());
}

void Janitor::step() {
  while (!is_removing_ && !objects_.with_files.empty()) {
    const StoredObject object = take_first(objects_.with_files);
    const Topic* const topic = topics_.find(object.topic_key);
    if (topic == nullptr || !context_.is_cold(object.segment)) continue;
    context_.upper.is_being_backed_up() || context_.is_read_only() ||
            context_.segment_table.has_flush_from(object.segment,
                                                  context_.upper.first_held_flush(*topic))
        ? put_off_.push_back(object)
        : remove_file(object);
  }
  if (is_deleting_ || deletions_.holds(context_.loop.now())) return;
  // In this order, since an upload whose deletion fails again and again must hold up no other.
  if (const std::optional<StoredObject> cleared = claims_.next_to_delete())
    return delete_object(*cleared);
  if (!objects_.failed.empty()) delete_object(take_first(objects_.failed));
}

void Janitor::remove_file(const StoredObject& object) {
  is_removing_ = true;
  const auto done = [this, object](MaybeError failure) {
    is_removing_ = false;
    // All that is missing from an empty mount point would count as removed.
    if (!failure)
      failure = failure_of(
          [this] { require_mounted(context_.loop.disk(), context_.config.data_directory); });
    if (!failure) failure = failure_of([&] { objects_.marks().add(object); });
    if (!failure) return objects_.file_removed(object.segment);
    removals_.fail(*failure, context_.loop.now());
    put_off_.push_back(object);
  };
  context_.loop.disk().remove(format::topic_directory(context_.config.data_directory, object.topic),
                              {format::segment_file_name(object.segment)},
                              context_.rounds.in_round(done));
}

void Janitor::delete_object(const StoredObject& object) {
  is_deleting_ = true;
  const bool is_abandoned = object.state == ObjectState::abandoned;
  const auto work = [store = context_.config.cold->objects.get(), key = object.key(),
                     is_abandoned] {
    // In this order, so that no upload can be completed afterwards.
    const MaybeError failure =
        is_abandoned ? failure_of([&] { store->abort_uploads(key); }) : MaybeError{};
    store->remove(key);
    if (failure) throw Error{*failure};
  };
  const auto done = [this, object, is_abandoned](const MaybeError& failure) {
    is_deleting_ = false;
    if (failure) {
      rare_path<"cold: an object cannot be deleted">();
      deletions_.fail(*failure, context_.loop.now());
      return (is_abandoned ? objects_.failed : objects_.released).push_back(object);
    }
    deletions_.end();
    if (objects_.stop_awaiting(object) && is_abandoned) {
      watched_.emplace(context_.loop.now() + context_.thresholds.late_request_time, object);
      return;
    }
    objects_.forget(object);
  };
  context_.config.cold->offload(context_.loop, ObjectStore::Lane::chores, work,
                                context_.rounds.in_round(done));
}

}  // namespace runnel::broker
