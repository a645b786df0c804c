#include "broker/catalog/object_table.h"

#include "broker/catalog/segment_table.h"

namespace runnel::broker {
namespace {

StoredObject object_in(Query& row) {
  StoredObject object;
  int finished = 0;
  row.read(object.id, object.segment, object.topic_key, object.topic, object.size,
           object.live_bytes, finished, object.owner, object.is_needed);
  // Format 2 has a state in that column, of which 0 and 3 are those of unfinished uploads.
  object.is_finished = finished != 0 && finished != 3;
  return object;
}

// The first stores of version 2 had no cold tier.
bool has_objects(Catalog& catalog) { return catalog.version() > 2 || catalog.has_table("objects"); }

}  // namespace

std::vector<StoredObject> ObjectTable::all() const {
  std::vector<StoredObject> all;
  if (!has_objects(catalog_)) return all;
  for (Query rows = catalog_.query("SELECT *, EXISTS (SELECT 1 FROM segments WHERE segments.id = "
                                   "segment AND object = objects.id) FROM objects");
       rows.step();)
    all.push_back(object_in(rows));
  return all;
}

std::optional<StoredObject> ObjectTable::of_segment(SegmentId segment) const {
  if (!has_objects(catalog_)) return std::nullopt;
  Query row = catalog_.query(
      "SELECT objects.*, 1 FROM segments JOIN objects ON objects.id = object WHERE segments.id = ?",
      segment);
  return row.step() ? std::optional{object_in(row)} : std::nullopt;
}

void ObjectTable::save(const StoredObject& object) const {
  catalog_.write("REPLACE INTO objects VALUES (?, ?, ?, ?, ?, ?, ?, ?)", object.id, object.segment,
                 object.topic_key, object.topic, object.size, object.live_bytes, object.is_finished,
                 object.owner);
}

void ObjectTable::save_live_bytes(const StoredObject& object) const {
  catalog_.write(Sync::none, "UPDATE objects SET live_bytes = ? WHERE id = ?", object.live_bytes,
                 object.id);
}

void ObjectTable::forget(std::uint64_t id) const {
  catalog_.write(Sync::none, "DELETE FROM objects WHERE id = ?", id);
}

void ObjectTable::forget_all() const {
  if (!has_objects(catalog_)) return;
  catalog_.write("DELETE FROM objects");
  SegmentTable{catalog_}.detach_all_objects();
  catalog_.commit();
}

std::string ObjectTable::location() const {
  return catalog_.column<std::string>("SELECT cold_store FROM host").at(0);
}

void ObjectTable::save_location(const std::string& location) const {
  catalog_.write("UPDATE host SET cold_store = ?", location);
}

}  // namespace runnel::broker
