#include "broker/catalog/segment_table.h"

namespace runnel::broker {

SegmentId SegmentTable::add(TopicKey topic, WriterId writer) const {
  catalog_.write(
      "INSERT INTO segments(topic, writer, state, end_position) VALUES (?, ?, 'open', ?)", topic,
      writer, format::first_batch_position);
  return static_cast<SegmentId>(catalog_.database().last_row_id());
}

std::vector<OpenSegment> SegmentTable::all_open() const {
  std::vector<OpenSegment> segments;
  Query rows =
      catalog_.query("SELECT id, topic, writer, end_position FROM segments WHERE state = 'open'");
  while (rows.step()) {
    OpenSegment& segment = segments.emplace_back();
    rows.read(segment.id, segment.topic, segment.writer, segment.end);
  }
  return segments;
}

std::vector<SegmentId> SegmentTable::of_topic(TopicKey topic) const {
  return catalog_.column<SegmentId>("SELECT id FROM segments WHERE topic = ?", topic);
}

std::vector<SegmentId> SegmentTable::flushed_since(TopicKey topic, FlushIndex first) const {
  return catalog_.column<SegmentId>(
      "SELECT id FROM segments WHERE topic = ? AND state != 'deleting' AND last_flush >= ?", topic,
      first);
}

std::vector<std::pair<SegmentId, FilePosition>> SegmentTable::committed_ends(TopicKey topic) const {
  return catalog_.pairs<SegmentId, FilePosition>(
      "SELECT id, end_position FROM segments WHERE topic = ? AND state != 'deleting' AND "
      "last_flush NOTNULL",
      topic);
}

std::vector<SegmentTable::Tail> SegmentTable::durable_tails() const {
  return tails("NOT buffered");
}

std::vector<SegmentTable::Tail> SegmentTable::leased_tails() const {
  if (catalog_.version() < 2) return {};
  return tails(fmt::format("writer IN (SELECT id FROM writers WHERE role = {})",
                           raw(WriterRole::lease_holder)));
}

std::vector<SegmentTable::Tail> SegmentTable::tails(std::string_view condition) const {
  const std::string sql = fmt::format(
      "SELECT topics.id, segments.id, end_position, "
      "ifnull((SELECT max(sequence) FROM receipts WHERE receipts.writer = segments.writer), 0) "
      "FROM segments JOIN topics ON key = topic WHERE state = 'open' AND {}",
      condition);
  std::vector<Tail> tails;
  Query rows = catalog_.query(catalog_.keep_sql(sql));
  while (rows.step()) {
    Tail& tail = tails.emplace_back();
    rows.read(tail.topic, tail.segment, tail.end, tail.last_sequence);
  }
  return tails;
}

void SegmentTable::extend(const OpenSegment& segment, FlushIndex flush) const {
  catalog_.write(
      Sync::none,
      "UPDATE segments SET end_position = ?2, first_flush = ifnull(first_flush, ?3), last_flush = "
      "?3 "
      "WHERE id = ?1",
      segment.id, segment.end, flush);
}

std::vector<SegmentId> SegmentTable::open_before(TopicKey topic, FlushIndex flush) const {
  return catalog_.column<SegmentId>(
      "SELECT id FROM segments WHERE topic = ? AND state = 'open' AND first_flush < ?", topic,
      flush);
}

void SegmentTable::seal(SegmentId segment) const {
  // It may have had all of its flushes replaced.
  catalog_.write(
      "UPDATE segments SET state = iif(first_flush > last_flush, 'deleting', 'sealed') WHERE id = "
      "?",
      segment);
}

bool SegmentTable::is_sealed(SegmentId segment) const {
  return !catalog_.column<int>("SELECT 1 FROM segments WHERE id = ? AND state = 'sealed'", segment)
              .empty();
}

void SegmentTable::mark_deleting(const Topic& topic) const {
  catalog_.write(
      "UPDATE segments SET state = 'deleting' WHERE topic = ? AND state = 'sealed' AND last_flush "
      "< ?",
      topic.key, topic.floor.flush);
}

// A segment's first and last flush are only bounds, and stay apart when its middle is replaced
// first. So this looks for a flush between them.
bool SegmentTable::drop_if_dead(SegmentId segment) const {
  const auto dead = catalog_.column<int>(
      "SELECT 1 FROM segments JOIN topics ON key = segments.topic WHERE segments.id = ? AND "
      "state = 'sealed' AND last_flush NOTNULL AND NOT EXISTS (SELECT 1 FROM flushes WHERE "
      "flushes.topic = segments.topic AND flush BETWEEN max(first_flush, floor_flush) AND "
      "last_flush AND segment = segments.id)",
      segment);
  if (!dead.empty()) catalog_.write("UPDATE segments SET state = 'deleting' WHERE id = ?", segment);
  return !dead.empty();
}

std::vector<std::pair<Uuid, SegmentId>> SegmentTable::all_deleting() const {
  return catalog_.pairs<Uuid, SegmentId>(
      "SELECT topics.id, segments.id FROM segments JOIN topics ON key = topic "
      "WHERE state = 'deleting' ORDER BY topic, segments.id");
}

std::vector<std::pair<SegmentId, FilePosition>> SegmentTable::partly_deleted(TopicKey topic) const {
  return catalog_.pairs<SegmentId, FilePosition>(
      "SELECT id, deleted_up_to FROM segments WHERE topic = ? AND state != 'deleting' AND "
      "deleted_up_to > 0",
      topic);
}

SegmentId SegmentTable::last_id() const {
  return catalog_.column<SegmentId>("SELECT ifnull(max(seq), 0) FROM sqlite_sequence").at(0);
}

void SegmentTable::forget(SegmentId segment) const {
  catalog_.write(Sync::none, "DELETE FROM segments WHERE id = ?", segment);
}

SegmentId SegmentTable::add_draft(TopicKey topic) const {
  catalog_.write(
      "INSERT INTO segments(topic, writer, state, end_position) VALUES (?, ?, 'sealed', ?)", topic,
      format::rewriter, format::first_batch_position);
  return static_cast<SegmentId>(catalog_.database().last_row_id());
}

void SegmentTable::drop_draft(SegmentId draft) const {
  catalog_.write("UPDATE segments SET state = 'deleting' WHERE id = ?", draft);
}

void SegmentTable::drop_all_drafts() const {
  for (const SegmentId draft : catalog_.column<SegmentId>(
           "SELECT id FROM segments WHERE state = 'sealed' AND writer = ? AND last_flush IS NULL",
           format::rewriter))
    drop_draft(draft);
}

std::optional<std::pair<FlushIndex, std::uint64_t>> SegmentTable::rewritten_up_to(
    TopicKey topic, FlushIndex end) const {
  const auto found = catalog_.pairs<FlushIndex, std::uint64_t>(
      "SELECT first_flush, end_position FROM segments WHERE topic = ? AND state = 'sealed' AND "
      "+writer = ? AND last_flush + 1 = ? AND deleted_up_to = 0 AND object IS NULL",
      topic, format::rewriter, end);
  return found.empty() ? std::nullopt : std::optional{found[0]};
}

// A segment's first and last flush are bounds. It has no flush left once they have crossed.
std::vector<format::Replaced> SegmentTable::release(const Topic& topic, const Stretch& old) const {
  const FlushIndex first = old.first == topic.floor.flush ? 0 : old.first;
  catalog_.write(
      "UPDATE segments SET last_flush = ?2 - 1 WHERE topic = ?1 AND first_flush < ?2 AND "
      "last_flush >= ?2 AND last_flush < ?3",
      topic.key, first, old.end);
  catalog_.write(
      "UPDATE segments SET first_flush = ?3, "
      "state = iif(state = 'sealed' AND last_flush < ?3, 'deleting', state) "
      "WHERE topic = ?1 AND first_flush >= ?2 AND first_flush < ?3",
      topic.key, first, old.end);

  std::vector<format::Replaced> spare;
  for (format::Replaced part : parts_of_segments(old.flushes)) {
    const auto starts = catalog_.column<FlushIndex>(
        "SELECT first_flush FROM segments WHERE id = ? AND state != 'deleting'", part.segment);
    if (starts.empty() || drop_if_dead(part.segment)) continue;
    catalog_.write("UPDATE segments SET has_remains = 1 WHERE id = ?", part.segment);
    if (starts[0] == old.end) {
      part.first = format::first_batch_position;
      catalog_.write("UPDATE segments SET deleted_up_to = ? WHERE id = ?", part.end, part.segment);
    }
    spare.push_back(part);
  }
  return spare;
}

bool SegmentTable::is_whole(SegmentId segment) const {
  return !catalog_
              .column<int>(
                  "SELECT 1 FROM segments WHERE id = ? AND NOT has_remains AND deleted_up_to = 0",
                  segment)
              .empty();
}

bool SegmentTable::is_hollow(SegmentId segment) const {
  return !catalog_
              .column<int>(
                  "SELECT 1 FROM segments WHERE id = ? AND 2 * deleted_up_to > end_position",
                  segment)
              .empty();
}

bool SegmentTable::has_flush_from(SegmentId segment, FlushIndex first) const {
  return !catalog_
              .column<int>(
                  "SELECT 1 FROM segments CROSS JOIN flushes USING (topic) WHERE id = ?1 AND "
                  "flush BETWEEN max(first_flush, ?2) AND last_flush AND segment = ?1 LIMIT 1",
                  segment, first)
              .empty();
}

std::vector<SegmentTable::Warm> SegmentTable::warm(TopicKey topic, FlushIndex before,
                                                   std::size_t most) const {
  std::vector<Warm> found;
  for (Query rows = catalog_.query(
           "SELECT id, end_position, first_flush, last_flush FROM segments INDEXED BY "
           "warm_segments WHERE topic = ? AND state = 'sealed' AND object IS NULL AND "
           "last_flush < ? ORDER BY last_flush LIMIT ?",
           topic, before, most);
       rows.step();) {
    Warm& segment = found.emplace_back();
    rows.read(segment.id, segment.end, segment.first_flush, segment.last_flush);
  }
  return found;
}

std::vector<SegmentTable::Bounds> SegmentTable::cold_with_remains(const Topic& topic) const {
  std::vector<Bounds> found;
  for (Query rows = catalog_.query(
           "SELECT id, first_flush, last_flush + 1 FROM segments WHERE topic = ? AND "
           "state = 'sealed' AND object NOTNULL AND has_remains ORDER BY first_flush",
           topic.key);
       rows.step();) {
    Bounds& bounds = found.emplace_back();
    rows.read(bounds.id, bounds.first, bounds.end);
  }
  return found;
}

}  // namespace runnel::broker
