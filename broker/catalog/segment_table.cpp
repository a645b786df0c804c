#include "broker/catalog/segment_table.h"

#include <algorithm>

#include "stream/base/invariant.h"

namespace runnel::broker {
namespace {

std::string_view name_of(SegmentState state) { return segment_state_names.at(raw(state)); }

std::vector<SegmentTable::Bounds> bounds_in(Query rows) {
  using Bounds = SegmentTable::Bounds;
  return rows.all<Bounds>(&Bounds::id, &Bounds::size, &Bounds::first, &Bounds::end);
}

}  // namespace

std::optional<SegmentState> SegmentTable::state_of(SegmentId segment) const {
  const auto names =
      catalog_.column<std::string>("SELECT state FROM segments WHERE id = ?", segment);
  if (names.empty()) return std::nullopt;
  const auto index = std::ranges::find(segment_state_names, names[0]) - segment_state_names.begin();
  if (index == std::ssize(segment_state_names))
    catalog_.fail_as_damaged("it holds a segment in an unknown state");
  return static_cast<SegmentState>(index);
}

void SegmentTable::change(SegmentId segment, SegmentState state) const {
  const std::optional<SegmentState> before = state_of(segment);
  if (!before || !may_become(*before, state)) {
    throw CatalogFailure{
        broken_invariant(fmt::format("a segment that is {} never becomes {}",
                                     before ? name_of(*before) : "forgotten", name_of(state)))};
  }
  catalog_.begin_write(Sync::with_commit);
  const auto topics = catalog_.column<TopicKey>(
      "UPDATE segments SET state = ? WHERE id = ? RETURNING topic", name_of(state), segment);
  if (on_spare_file_ && (state == SegmentState::deleting || state == SegmentState::uploaded))
    on_spare_file_(topics.at(0));
}

SegmentId SegmentTable::insert(TopicKey topic, WriterId writer, SegmentState state) const {
  catalog_.write("INSERT INTO segments(topic, writer, state, end_position) VALUES (?, ?, ?, ?)",
                 topic, writer, name_of(state), format::first_batch_position);
  return static_cast<SegmentId>(catalog_.database().last_row_id());
}

SegmentId SegmentTable::add(TopicKey topic, WriterId writer) const {
  return insert(topic, writer, SegmentState::open);
}

std::vector<OpenSegment> SegmentTable::all_open() const {
  return catalog_.query("SELECT id, topic, writer, end_position FROM segments WHERE state = 'open'")
      .all<OpenSegment>(&OpenSegment::id, &OpenSegment::topic, &OpenSegment::writer,
                        &OpenSegment::end);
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

std::vector<SegmentTable::Tail> SegmentTable::mandated_tails() const {
  if (catalog_.version() < 2) return {};
  return tails(fmt::format("writer IN (SELECT id FROM writers WHERE role = {})",
                           raw(WriterRole::mandate_holder)));
}

std::vector<SegmentTable::Tail> SegmentTable::tails(std::string_view condition) const {
  const std::string sql = fmt::format(
      "SELECT topics.id, segments.id, end_position, "
      "ifnull((SELECT max(sequence) FROM receipts WHERE receipts.writer = segments.writer), 0) "
      "FROM segments JOIN topics ON key = topic WHERE state = 'open' AND {}",
      condition);
  return catalog_.query(catalog_.keep_sql(sql))
      .all<Tail>(&Tail::topic, &Tail::segment, &Tail::end, &Tail::last_sequence);
}

void SegmentTable::extend(const OpenSegment& segment, FlushIndex flush) const {
  catalog_.write(Sync::none,
                 "UPDATE segments SET end_position = ?2, first_flush = ifnull(first_flush, ?3), "
                 "last_flush = ?3 WHERE id = ?1",
                 segment.id, segment.end, flush);
}

std::vector<SegmentId> SegmentTable::open_before(TopicKey topic, FlushIndex flush) const {
  return catalog_.column<SegmentId>(
      "SELECT id FROM segments WHERE topic = ? AND state = 'open' AND first_flush < ?", topic,
      flush);
}

void SegmentTable::seal(SegmentId segment) const {
  const auto [is_unused, is_replaced] =
      catalog_
          .pairs<bool, bool>(
              "SELECT last_flush IS NULL, first_flush > last_flush FROM segments WHERE id = ?",
              segment)
          .at(0);
  change(segment, is_unused ? SegmentState::empty : SegmentState::sealed);
  if (is_replaced) change(segment, SegmentState::deleting);
}

bool SegmentTable::is_sealed(SegmentId segment) const {
  using enum SegmentState;
  const std::optional<SegmentState> state = state_of(segment);
  return state == sealed || state == uploading || state == uploaded || state == cold;
}

bool SegmentTable::has_flush_from(SegmentId segment, FlushIndex first) const {
  return exists(
      "SELECT 1 FROM segments CROSS JOIN topics ON key = segments.topic "
      "CROSS JOIN flushes USING (topic) WHERE segments.id = ?1 AND segment = ?1 AND "
      "flush BETWEEN max(first_flush, floor_flush, ?2) AND last_flush LIMIT 1",
      segment, first);
}

void SegmentTable::drop_emptied(const Topic& topic) const {
  change_each(SegmentState::deleting,
              "SELECT id FROM segments WHERE topic = ? AND last_flush < max(first_flush, ?) AND "
              "state IN ('sealed', 'uploading', 'uploaded', 'cold')",
              topic.key, topic.floor.flush);
}

// The bounds do not show this for a segment whose middle was replaced before its ends.
bool SegmentTable::drop_if_dead(SegmentId segment) const {
  if (!is_sealed(segment) || has_flush_from(segment, 0)) return false;
  change(segment, SegmentState::deleting);
  return true;
}

void SegmentTable::drop_all_of(TopicKey topic) const {
  change_each(SegmentState::deleting,
              "SELECT id FROM segments WHERE topic = ? AND state != 'deleting'", topic);
}

void SegmentTable::drop_empty_of(WriterId writer) const {
  change_each(SegmentState::deleting,
              "SELECT id FROM segments WHERE state = 'empty' AND writer = ?", writer);
}

std::vector<SegmentId> SegmentTable::in_state(TopicKey topic, SegmentState state) const {
  return catalog_.column<SegmentId>(
      "SELECT id FROM segments INDEXED BY segments_by_topic WHERE topic = ? AND state = ?", topic,
      name_of(state));
}

std::vector<TopicKey> SegmentTable::topics_with_spare_files() const {
  return catalog_.column<TopicKey>(
      "SELECT DISTINCT +topic FROM segments WHERE state IN ('deleting', 'uploaded')");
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
  return insert(topic, format::rewriter, SegmentState::draft);
}

void SegmentTable::drop_draft(SegmentId draft) const {
  if (state_of(draft) == SegmentState::draft) change(draft, SegmentState::deleting);
}

void SegmentTable::drop_all_drafts() const {
  change_each(SegmentState::deleting, "SELECT id FROM segments WHERE state = 'draft'");
}

std::optional<std::pair<FlushIndex, std::uint64_t>> SegmentTable::rewritten_up_to(
    TopicKey topic, FlushIndex end) const {
  const auto found = catalog_.pairs<FlushIndex, std::uint64_t>(
      "SELECT first_flush, end_position FROM segments WHERE topic = ? AND state = 'sealed' AND "
      "+writer = ? AND last_flush + 1 = ? AND deleted_up_to = 0",
      topic, format::rewriter, end);
  return found.empty() ? std::nullopt : std::optional{found[0]};
}

std::vector<format::Replaced> SegmentTable::replace(const Topic& topic, const Stretch& old,
                                                    const FlushTable::Copy& copy) const {
  // The bounds that lie inside the stretch move to its edges.
  const FlushIndex first = old.first == topic.floor.flush ? 0 : old.first;
  catalog_.write(
      "UPDATE segments SET last_flush = ?2 - 1 WHERE topic = ?1 AND first_flush < ?2 AND "
      "last_flush >= ?2 AND last_flush < ?3",
      topic.key, first, old.end);
  catalog_.write(
      "UPDATE segments SET first_flush = ?3 WHERE topic = ?1 AND first_flush >= ?2 AND "
      "first_flush < ?3",
      topic.key, first, old.end);
  drop_emptied(topic);
  catalog_.write(
      "UPDATE segments SET end_position = ?, first_flush = ?, last_flush = ? WHERE id = ?",
      copy.end, old.first, old.end - 1, copy.draft);
  change(copy.draft, copy.flushes.empty() ? SegmentState::deleting : SegmentState::sealed);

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
  return exists("SELECT 1 FROM segments WHERE id = ? AND NOT has_remains AND deleted_up_to = 0",
                segment);
}

bool SegmentTable::is_hollow(SegmentId segment) const {
  return exists("SELECT 1 FROM segments WHERE id = ? AND 2 * deleted_up_to > end_position",
                segment);
}

std::vector<SegmentTable::Bounds> SegmentTable::warm(TopicKey topic, FlushIndex before,
                                                     std::size_t most) const {
  return bounds_in(catalog_.query(
      "SELECT id, end_position, first_flush, last_flush + 1 FROM segments INDEXED BY warm_segments "
      "WHERE topic = ? AND state = 'sealed' AND last_flush < ? ORDER BY last_flush LIMIT ?",
      topic, before, most));
}

void SegmentTable::begin_upload(const ColdObject& object) const {
  change(object.segment, SegmentState::uploading);
  catalog_.write("UPDATE segments SET object = ? WHERE id = ?", object.id, object.segment);
}

void SegmentTable::abandon_upload(const ColdObject& object) const {
  if (state_of(object.segment) == SegmentState::uploading)
    change(object.segment, SegmentState::sealed);
  catalog_.write("UPDATE segments SET object = NULL WHERE id = ?", object.segment);
}

void SegmentTable::detach_all_objects() const {
  change_each(SegmentState::sealed,
              "SELECT id FROM segments WHERE state IN ('uploading', 'uploaded', 'cold')");
  catalog_.write("UPDATE segments SET object = NULL WHERE object NOTNULL");
}

std::vector<SegmentTable::Bounds> SegmentTable::cold_with_remains(const Topic& topic) const {
  return bounds_in(catalog_.query(
      "SELECT id, end_position, first_flush, last_flush + 1 FROM segments WHERE topic = ? AND "
      "state IN ('uploading', 'uploaded', 'cold') AND has_remains ORDER BY first_flush",
      topic.key));
}

}  // namespace runnel::broker
