// The part of Catalog that knows which segments are in the cold store.
#include "broker/catalog/catalog.h"

namespace runnel::broker {
namespace {

StoredObject object_in(Query& row) {
  StoredObject object;
  row.read(object.id, object.segment, object.topic_key, object.topic, object.size,
           object.live_bytes, object.state, object.owner);
  return object;
}

}  // namespace

std::vector<StoredObject> Catalog::objects() {
  std::vector<StoredObject> all;
  if (!has_cold_tier_) return all;
  for (Query rows = database_.query("SELECT * FROM objects"); rows.step();)
    all.push_back(object_in(rows));
  return all;
}

std::optional<StoredObject> Catalog::object_of(SegmentId segment) {
  if (!has_cold_tier_) return std::nullopt;
  Query row = database_.query(
      "SELECT objects.* FROM segments JOIN objects ON objects.id = object WHERE segments.id = ?",
      segment);
  return row.step() ? std::optional{object_in(row)} : std::nullopt;
}

void Catalog::save_object(const StoredObject& object) {
  write("REPLACE INTO objects VALUES (?, ?, ?, ?, ?, ?, ?, ?)", object.id, object.segment,
        object.topic_key, object.topic, object.size, object.live_bytes, object.state, object.owner);
  object.is_doomed()
      ? write("UPDATE segments SET object = NULL WHERE id = ? AND object = ?", object.segment,
              object.id)
      : write("UPDATE segments SET object = ? WHERE id = ?", object.id, object.segment);
}

void Catalog::save_live_bytes(const StoredObject& object) {
  write_unsynced("UPDATE objects SET live_bytes = ? WHERE id = ?", object.live_bytes, object.id);
}

void Catalog::forget_object(std::uint64_t id) {
  write_unsynced("DELETE FROM objects WHERE id = ?", id);
}

void Catalog::forget_all_objects() {
  if (!has_cold_tier_) return;
  write("DELETE FROM objects");
  write("UPDATE segments SET object = NULL WHERE object NOTNULL");
  commit();
}

std::string Catalog::cold_location() {
  return column<std::string>("SELECT cold_store FROM host").at(0);
}

void Catalog::save_cold_location(const std::string& location) {
  write("UPDATE host SET cold_store = ?", location);
}

std::vector<Catalog::WarmSegment> Catalog::warm_segments(TopicKey topic, FlushIndex before,
                                                         std::size_t most) {
  std::vector<WarmSegment> found;
  for (Query rows = database_.query(
           "SELECT id, end_position, first_flush, last_flush FROM segments INDEXED BY "
           "warm_segments WHERE topic = ? AND state = 'sealed' AND object IS NULL AND "
           "last_flush < ? ORDER BY last_flush LIMIT ?",
           topic, before, most);
       rows.step();) {
    WarmSegment& segment = found.emplace_back();
    rows.read(segment.id, segment.end, segment.first_flush, segment.last_flush);
  }
  return found;
}

bool Catalog::is_sealed(SegmentId segment) {
  return !column<int>("SELECT 1 FROM segments WHERE id = ? AND state = 'sealed'", segment).empty();
}

bool Catalog::is_hollow(SegmentId segment) {
  return !column<int>("SELECT 1 FROM segments WHERE id = ? AND 2 * deleted_up_to > end_position",
                      segment)
              .empty();
}

// Its first and last flush are only bounds, and stay apart when its middle is replaced first.
bool Catalog::drop_if_dead(SegmentId segment) {
  const auto dead = column<int>(
      "SELECT 1 FROM segments JOIN topics ON key = segments.topic WHERE segments.id = ? AND "
      "state = 'sealed' AND last_flush NOTNULL AND NOT EXISTS (SELECT 1 FROM flushes WHERE "
      "flushes.topic = segments.topic AND flush BETWEEN max(first_flush, floor_flush) AND "
      "last_flush AND segment = segments.id)",
      segment);
  if (!dead.empty()) write("UPDATE segments SET state = 'deleting' WHERE id = ?", segment);
  return !dead.empty();
}

std::uint64_t Catalog::bytes_in(const Topic& topic, SegmentId segment, FlushIndex first,
                                FlushIndex end) {
  std::uint64_t bytes = 0;
  scan_flushes(topic, first, [&](const StoredFlush& flush) {
    if (flush.index < end && flush.segment == segment) bytes += flush.bytes();
    return flush.index + 1 < end;
  });
  return bytes;
}

std::vector<StoredClaim> Catalog::claims() {
  std::vector<StoredClaim> all;
  for (Query rows = database_.query("SELECT * FROM claims"); rows.step();) {
    StoredClaim& claim = all.emplace_back();
    std::int64_t answer_ms = 0;
    rows.read(claim.number, claim.id, claim.owner, answer_ms);
    claim.answer_time = std::chrono::milliseconds{answer_ms};
  }
  return all;
}

void Catalog::save_claim(const StoredClaim& claim) {
  write("REPLACE INTO claims VALUES (?, ?, ?, ?)", claim.number, claim.id, claim.owner,
        claim.answer_time.count());
}

void Catalog::forget_claim(const StoredClaim& claim) {
  write_unsynced("DELETE FROM claims WHERE number = ?", claim.number);
}

bool Catalog::is_adopting() { return column<bool>("SELECT adopting FROM host").at(0); }

void Catalog::save_adopting(bool adopting) { write("UPDATE host SET adopting = ?", adopting); }

}  // namespace runnel::broker
