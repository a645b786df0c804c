#include "broker/common/object_marks.h"

namespace runnel::broker {

void ObjectMarks::add_all(std::span<const ColdObject> objects) const {
  disk_.make_directory(folder_);
  const std::set<std::uint64_t> marked = list();
  for (const ColdObject& object : objects) {
    if (!marked.contains(object.id)) disk_.create(folder_ / object.name());
  }
  disk_.sync_directory(folder_);
}

void ObjectMarks::add(const ColdObject& object) const {
  if (disk_.open(folder_ / object.name())) return;
  disk_.make_directory(folder_);
  disk_.create(folder_ / object.name());
  disk_.sync_directory(folder_);
}

void ObjectMarks::remove(const ColdObject& object) const {
  disk_.remove_now(folder_ / object.name());
}

std::set<std::uint64_t> ObjectMarks::list() const {
  std::set<std::uint64_t> ids;
  for (const std::string& name : disk_.list(folder_)) {
    if (const auto object = ColdObject::named(name)) ids.insert(object->id);
  }
  return ids;
}

}  // namespace runnel::broker
