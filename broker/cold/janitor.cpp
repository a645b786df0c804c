#include "broker/cold/janitor.h"

namespace runnel::broker {

Janitor::Janitor(Context& context, ColdObjects& objects, ClaimKeeper& claims)
    : context_{context},
      objects_{objects},
      claims_{claims},
      cleared_{context.scheduler,
               [this](OnlyKey) { delete_next_cleared(); },
               {.ends_later = true, .may_run = [this] { return !is_deleting_; }}},
      unfinished_{context.scheduler,
                  [this](std::uint64_t id) { delete_object(unfinished_objects_.at(id)); },
                  {.ends_later = true, .may_run = [this] { return !is_deleting_; }}} {}

void Janitor::delete_failed(const StoredObject& object) {
  unfinished_objects_[object.id] = object;
  unfinished_.at_once(object.id);
}

void Janitor::retry_now() {
  cleared_.retry_now();
  unfinished_.retry_now();
}

void Janitor::delete_next_cleared() {
  if (const std::optional<StoredObject> object = claims_.next_to_delete()) {
    delete_object(*object);
    cleared_.at_once();
  } else if (!objects_.awaits_any_deletion()) {
    cleared_.succeed();
  } else if (cleared_.failures() > 0) {
    // The object that failed is waiting to be cleared again, or will turn out to stay for a copy.
    cleared_.soon();
  }
}

void Janitor::delete_object(const StoredObject& object) {
  is_deleting_ = true;
  const auto work = [store = context_.config.cold->objects.get(), object] {
    // The upload is aborted first, or it could still be completed after the deletion.
    Result<> aborted;
    if (!object.is_finished) aborted = attempt([&] { store->abort_uploads(object.key()); });
    store->remove(object.key());
    or_throw(std::move(aborted));
  };
  const auto done = [this, object](const Result<>& deleted) {
    is_deleting_ = false;
    if (!deleted) rare_path<"cold: an object cannot be deleted">();
    if (object.is_finished) {
      finished_one_ended(object, deleted);
    } else {
      unfinished_one_ended(object, deleted);
    }
  };
  context_.scheduler.after_sync([this, work, done] {
    context_.config.cold->offload(context_.loop, ObjectStore::Lane::chores, work,
                                  context_.rounds.in_round(done));
  });
}

void Janitor::finished_one_ended(const StoredObject& object, const Result<>& deleted) {
  if (!deleted) {
    // By the next try a copy of the store may have claimed it.
    objects_.released.push_back(object);
    cleared_.fail(deleted.error());
    return;
  }
  cleared_.succeed();
  objects_.stop_awaiting(object);
  objects_.forget(object);
}

void Janitor::unfinished_one_ended(const StoredObject& object, const Result<>& deleted) {
  unfinished_objects_[object.id] = object;
  if (!deleted) {
    unfinished_.fail(deleted.error(), object.id);
    return;
  }
  unfinished_.cancel(object.id);
  // A request of the upload that has failed may still take effect, so it is deleted a second time.
  if (objects_.stop_awaiting(object)) {
    unfinished_.in(context_.thresholds.late_request_time, object.id);
    return;
  }
  unfinished_objects_.erase(object.id);
  objects_.forget(object);
}

}  // namespace runnel::broker
