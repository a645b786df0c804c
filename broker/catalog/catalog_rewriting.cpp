// The part of Catalog with which copies take the place of flushes.
#include "broker/catalog/catalog.h"

namespace runnel::broker {
namespace {

// VACUUM holds up the broker for as long as it takes to copy these.
constexpr std::int64_t most_pages_to_shrink = 16'384;
constexpr std::int64_t pages_copied_in_no_time = 1024;

/// By how much `measure` is less in all of the copy's flushes than in the old ones, modulo 2^64.
std::uint64_t decrease(const Stretch& old, const Catalog::Copy& copy,
                       std::uint64_t (StoredFlush::*measure)() const) {
  std::uint64_t total = 0;
  for (const StoredFlush& flush : old.flushes) total += (flush.*measure)();
  for (const StoredFlush& flush : copy.flushes) total -= (flush.*measure)();
  return total;
}

}  // namespace

SegmentId Catalog::add_draft(TopicKey topic) {
  write("INSERT INTO segments(topic, writer, state, end_position) VALUES (?, ?, 'sealed', ?)",
        topic, format::rewriter, format::first_batch_position);
  return static_cast<SegmentId>(database_.last_row_id());
}

void Catalog::drop_draft(SegmentId draft) {
  write("UPDATE segments SET state = 'deleting' WHERE id = ?", draft);
}

void Catalog::drop_all_drafts() {
  for (const SegmentId draft : column<SegmentId>(
           "SELECT id FROM segments WHERE state = 'sealed' AND writer = ? AND last_flush IS NULL",
           format::rewriter))
    drop_draft(draft);
}

std::optional<std::pair<FlushIndex, std::uint64_t>> Catalog::rewritten_up_to(TopicKey topic,
                                                                             FlushIndex end) {
  const auto found = pairs<FlushIndex, std::uint64_t>(
      "SELECT first_flush, end_position FROM segments WHERE topic = ? AND state = 'sealed' AND "
      "+writer = ? AND last_flush + 1 = ? AND deleted_up_to = 0 AND object IS NULL",
      topic, format::rewriter, end);
  return found.empty() ? std::nullopt : std::optional{found[0]};
}

std::vector<format::Replaced> Catalog::replace(Topic& topic, const Stretch& old, const Copy& copy,
                                               std::uint64_t flushes_per_recount) {
  LogPoint after = point_at(topic, old.end);
  after.flush = old.end;
  write("DELETE FROM flushes WHERE topic = ? AND flush >= ? AND flush < ?", topic.key, old.first,
        old.end);
  write("DELETE FROM checkpoints WHERE topic = ? AND flush > ? AND flush < ?", topic.key, old.first,
        old.end);
  for (const StoredFlush& flush : copy.flushes) add_flush(topic.key, flush);
  add_checkpoint(topic.key, after);

  const std::vector<format::Replaced> spare = release_segments(topic, old);
  write("UPDATE segments SET end_position = ?, first_flush = ?, last_flush = ? WHERE id = ?",
        copy.end, old.first, old.end - 1, copy.draft);
  if (copy.flushes.empty()) drop_draft(copy.draft);

  // Only the differences between totals matter, so those on either side can take the change.
  const std::uint64_t saved = decrease(old, copy, &StoredFlush::bytes);
  const std::uint64_t removed = decrease(old, copy, &StoredFlush::records);
  if (topic.head.flush - old.end <= flushes_per_recount) {
    write(
        "UPDATE checkpoints SET bytes = bytes - ?, holes = holes + ? WHERE topic = ? AND flush >= "
        "?",
        saved, removed, topic.key, old.end);
    topic.head.bytes -= saved;
    topic.head.holes += removed;
    topic.saved_bytes += saved;
  } else {
    write(
        "UPDATE checkpoints SET bytes = bytes + ?, holes = holes - ? WHERE topic = ? AND flush <= "
        "?",
        saved, removed, topic.key, old.first);
    topic.floor.bytes += saved;
    topic.floor.holes -= removed;
  }
  return spare;
}

// A segment's first and last flush are bounds. It has none left once they have crossed.
std::vector<format::Replaced> Catalog::release_segments(const Topic& topic, const Stretch& old) {
  const FlushIndex first = old.first == topic.floor.flush ? 0 : old.first;
  write(
      "UPDATE segments SET last_flush = ?2 - 1 WHERE topic = ?1 AND first_flush < ?2 AND "
      "last_flush >= ?2 AND last_flush < ?3",
      topic.key, first, old.end);
  write(
      "UPDATE segments SET first_flush = ?3, "
      "state = iif(state = 'sealed' AND last_flush < ?3, 'deleting', state) "
      "WHERE topic = ?1 AND first_flush >= ?2 AND first_flush < ?3",
      topic.key, first, old.end);

  std::vector<format::Replaced> spare;
  for (format::Replaced part : parts_of_segments(old.flushes)) {
    const auto starts = column<FlushIndex>(
        "SELECT first_flush FROM segments WHERE id = ? AND state != 'deleting'", part.segment);
    if (starts.empty() || drop_if_dead(part.segment)) continue;
    write("UPDATE segments SET has_remains = 1 WHERE id = ?", part.segment);
    if (starts[0] == old.end) {
      part.first = format::first_batch_position;
      write("UPDATE segments SET deleted_up_to = ? WHERE id = ?", part.end, part.segment);
    }
    spare.push_back(part);
  }
  return spare;
}

std::vector<Catalog::SegmentBounds> Catalog::objects_with_remains(const Topic& topic) {
  std::vector<SegmentBounds> found;
  for (Query rows = database_.query(
           "SELECT id, first_flush, last_flush + 1 FROM segments WHERE topic = ? AND "
           "state = 'sealed' AND object NOTNULL AND has_remains ORDER BY first_flush",
           topic.key);
       rows.step();) {
    SegmentBounds& bounds = found.emplace_back();
    rows.read(bounds.id, bounds.first, bounds.end);
  }
  return found;
}

bool Catalog::is_whole(SegmentId segment) {
  return !column<int>(
              "SELECT 1 FROM segments WHERE id = ? AND NOT has_remains AND deleted_up_to = 0",
              segment)
              .empty();
}

bool Catalog::has_flush_from(SegmentId segment, FlushIndex first) {
  return !column<int>(
              "SELECT 1 FROM segments CROSS JOIN flushes USING (topic) WHERE id = ?1 AND "
              "flush BETWEEN max(first_flush, ?2) AND last_flush AND segment = ?1 LIMIT 1",
              segment, first)
              .empty();
}

void Catalog::shrink_if_sparse() {
  const auto free = column<std::int64_t>("PRAGMA freelist_count").at(0);
  const std::int64_t used = column<std::int64_t>("PRAGMA page_count").at(0) - free;
  if (used > most_pages_to_shrink || free < (used < pages_copied_in_no_time ? used : 4 * used))
    return;
  commit();
  try {
    database_.script("PRAGMA temp_store = MEMORY; VACUUM");
  } catch (const CatalogFailure& failure) {
    // It has changed nothing, and the catalog serves as it is.
    const ErrorCode code = failure.error().code();
    if (code == ErrorCode::damaged || code == ErrorCode::disk_full) return;
    throw;
  }
  fold_log();
}

}  // namespace runnel::broker
