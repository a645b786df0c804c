#include "broker/catalog/object_table.h"

namespace runnel::broker {
namespace {

StoredObject object_in(Query& row) {
  StoredObject object;
  row.read(object.id, object.segment, object.topic_key, object.topic, object.size,
           object.live_bytes, object.state, object.owner);
  return object;
}

// The first stores of version 2 had no cold tier.
bool has_objects(Catalog& catalog) { return catalog.version() > 2 || catalog.has_table("objects"); }

}  // namespace

std::vector<StoredObject> ObjectTable::all() const {
  std::vector<StoredObject> all;
  if (!has_objects(catalog_)) return all;
  for (Query rows = catalog_.query("SELECT * FROM objects"); rows.step();)
    all.push_back(object_in(rows));
  return all;
}

std::optional<StoredObject> ObjectTable::of_segment(SegmentId segment) const {
  if (!has_objects(catalog_)) return std::nullopt;
  Query row = catalog_.query(
      "SELECT objects.* FROM segments JOIN objects ON objects.id = object WHERE segments.id = ?",
      segment);
  return row.step() ? std::optional{object_in(row)} : std::nullopt;
}

void ObjectTable::save(const StoredObject& object) const {
  catalog_.write("REPLACE INTO objects VALUES (?, ?, ?, ?, ?, ?, ?, ?)", object.id, object.segment,
                 object.topic_key, object.topic, object.size, object.live_bytes, object.state,
                 object.owner);
  if (object.is_doomed()) {
    catalog_.write("UPDATE segments SET object = NULL WHERE id = ? AND object = ?", object.segment,
                   object.id);
  } else {
    catalog_.write("UPDATE segments SET object = ? WHERE id = ?", object.id, object.segment);
  }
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
  catalog_.write("UPDATE segments SET object = NULL WHERE object NOTNULL");
  catalog_.commit();
}

std::string ObjectTable::location() const {
  return catalog_.column<std::string>("SELECT cold_store FROM host").at(0);
}

void ObjectTable::save_location(const std::string& location) const {
  catalog_.write("UPDATE host SET cold_store = ?", location);
}

}  // namespace runnel::broker
