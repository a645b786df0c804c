#include "broker/catalog/catalog.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>

#include "broker/catalog/checksummed_vfs.h"
#include "stream/base/topic_settings.h"

namespace runnel::broker {
namespace {

constexpr std::int64_t application_id = 0x524e4c43;  // "RNLC"
constexpr std::int64_t schema_version = 3;
constexpr FlushIndex last_index = std::numeric_limits<std::int64_t>::max();

// Lists of offsets and of extents are packed arrays: of Offset, StoredExtent and format::Summary. A
// new catalog is made in version 1, and then takes the same way as an old one.
constexpr const char* version_1 = R"sql(
  CREATE TABLE host(only INTEGER PRIMARY KEY CHECK (only = 0), boot_id TEXT);
  INSERT INTO host VALUES (0, '');
  CREATE TABLE topics(
    key INTEGER PRIMARY KEY, id BLOB, name TEXT UNIQUE /* NULL once deleted */, buffered,
    segment_bytes, retain_bytes, retain_ms, retain_until_acked,
    floor_flush, floor_bytes, floor_time, floor_ends BLOB, synced, reserved, had_writer, lost_writers);
  CREATE TABLE flushes(
    topic INTEGER, flush INTEGER, segment, time, extents BLOB,
    PRIMARY KEY (topic, flush)) WITHOUT ROWID;
  CREATE TABLE checkpoints(
    topic INTEGER, flush INTEGER, bytes, time, ends BLOB, PRIMARY KEY (topic, flush)) WITHOUT ROWID;
  CREATE TABLE doubts(topic INTEGER, first INTEGER, end_flush, PRIMARY KEY (topic, first)) WITHOUT ROWID;
  CREATE TABLE writers(id INTEGER PRIMARY KEY, topic INTEGER, client, lost_at);
  CREATE TABLE receipts(
    writer INTEGER, sequence INTEGER, offsets BLOB, PRIMARY KEY (writer, sequence)) WITHOUT ROWID;
  CREATE TABLE segments(
    id INTEGER PRIMARY KEY AUTOINCREMENT, topic INTEGER, writer INTEGER,
    state TEXT CHECK (state IN ('open', 'sealed', 'deleting')),
    end_position, first_flush /* NULL while empty */, last_flush);
  CREATE INDEX segments_by_topic ON segments(topic, state);
  CREATE INDEX segments_by_state ON segments(state, writer);
  CREATE TABLE slots(
    group_name TEXT, topic INTEGER, part INTEGER, position, positioned, generation, holder, held,
    PRIMARY KEY (topic, group_name, part)) WITHOUT ROWID;
  CREATE TABLE patterns(group_name TEXT, pattern TEXT, PRIMARY KEY (group_name, pattern)) WITHOUT ROWID;
)sql";

constexpr const char* to_version_2 = R"sql(
  DROP TABLE host;
  CREATE TABLE host(only INTEGER PRIMARY KEY CHECK (only = 0), witness, leap_from, leap_to);
  INSERT INTO host VALUES (0, 0, 0, 0);
  ALTER TABLE receipts ADD COLUMN fingerprint DEFAULT 0;
  ALTER TABLE writers ADD COLUMN role DEFAULT 0;
  ALTER TABLE segments ADD COLUMN deleted_up_to DEFAULT 0;
  ALTER TABLE slots ADD COLUMN missed DEFAULT 0;
  ALTER TABLE patterns ADD COLUMN shared DEFAULT 0;
  ALTER TABLE flushes ADD COLUMN summaries BLOB;
  ALTER TABLE flushes ADD COLUMN span DEFAULT 0;
  ALTER TABLE checkpoints ADD COLUMN latest_event DEFAULT 9223372036854775807;
  ALTER TABLE writers ADD COLUMN user DEFAULT 0;
  ALTER TABLE patterns ADD COLUMN user DEFAULT 0;
  CREATE TABLE users(id INTEGER PRIMARY KEY, name TEXT, max_connections, max_bytes_per_second);
  CREATE TABLE tokens(
    user INTEGER, place INTEGER, fingerprint TEXT, stored_key BLOB, server_key BLOB, expires,
    PRIMARY KEY (user, place)) WITHOUT ROWID;
  CREATE TABLE permissions(
    user INTEGER, place INTEGER, kind, on_group, pattern TEXT,
    PRIMARY KEY (user, place)) WITHOUT ROWID;
  ALTER TABLE slots ADD COLUMN note BLOB;
  CREATE TABLE tags(
    topic INTEGER, name TEXT, value BLOB, first_offset, time, PRIMARY KEY (topic, name)) WITHOUT ROWID;
  PRAGMA user_version = 2;
)sql";

constexpr const char* cold_tier_tables = R"sql(
  CREATE TABLE objects(
    id INTEGER PRIMARY KEY, segment, topic, topic_id BLOB, size, live_bytes, state, owner);
  ALTER TABLE host ADD COLUMN cold_store TEXT DEFAULT '';
  ALTER TABLE segments ADD COLUMN object;
  CREATE INDEX warm_segments ON segments(topic, last_flush) WHERE state = 'sealed' AND object IS NULL;
)sql";

// Format 2 did not note which segments had lost a part to rewriting, so any may have.
constexpr const char* to_version_3 = R"sql(
  ALTER TABLE checkpoints ADD COLUMN holes DEFAULT 0;
  ALTER TABLE segments ADD COLUMN has_remains DEFAULT 0;
  UPDATE segments SET has_remains = 1 WHERE topic IN (SELECT key FROM topics WHERE merged > 0);
  CREATE TABLE claims(number INTEGER PRIMARY KEY, id, owner, answer_ms);
  ALTER TABLE host ADD COLUMN adopting DEFAULT 0;
  ALTER TABLE slots ADD COLUMN awaited DEFAULT 0;
  CREATE TABLE members(
    group_name TEXT, id INTEGER, patience, likeness TEXT, last_ack,
    PRIMARY KEY (group_name, id)) WITHOUT ROWID;
  PRAGMA user_version = 3;
)sql";

/// Visits each stored field of a topic but its settings, with its column's name.
template <class Stored, class Visit>
void for_each_topic_field(Stored& topic, const Visit& visit) {
  visit("key", topic.key);
  visit("id", topic.id);
  visit("name", topic.name);
  visit("buffered", topic.buffered);
  visit("floor_flush", topic.floor.flush);
  visit("floor_bytes", topic.floor.bytes);
  visit("floor_time", topic.floor.time);
  visit("floor_ends", topic.floor.ends);
  visit("synced", topic.synced);
  visit("reserved", topic.reserved);
  visit("had_writer", topic.had_writer);
  visit("lost_writers", topic.lost_writers);
  visit("merged", topic.merged);
  visit("compacted", topic.compacted);
  visit("compacted_ends", topic.compacted_ends);
  visit("tombstones_before", topic.tombstones_before);
  visit("tombstones_since", topic.tombstones_since);
  visit("grown_at", topic.grown_at);
  visit("saved_bytes", topic.saved_bytes);
  visit("starts", topic.starts);
  visit("note", topic.note);
  visit("floor_holes", topic.floor.holes);
  visit("holes_are_counted", topic.holes_are_counted);
  visit("damage_first", topic.damage.first);
  visit("damage_end", topic.damage.end);
  visit("damage", topic.damage.description);
}

/// Each column of the table of topics, with the value that it has in rows that are older than it.
std::vector<std::pair<std::string, std::string>> topic_columns() {
  std::vector<std::pair<std::string, std::string>> columns;
  const Topic fresh;
  for_each_topic_field(fresh,
                       [&](const char* name, const auto&) { columns.emplace_back(name, "NULL"); });
  for_each_topic_setting([&](const auto& setting) {
    columns.emplace_back(setting.stored_name,
                         std::to_string(setting.to_number(fresh.*setting.value)));
  });
  return columns;
}

std::string save_topic_sql() {
  std::vector<std::string> names;
  for (const auto& [name, otherwise] : topic_columns()) names.push_back(name);
  return fmt::format("REPLACE INTO topics({}) VALUES ({})", fmt::join(names, ", "),
                     fmt::join(std::vector<char>(names.size(), '?'), ", "));
}

struct StoredExtent {
  format::Extent extent;
  Offset first_offset = 0;
};
static_assert(sizeof(StoredExtent) == 32 && std::has_unique_object_representations_v<StoredExtent>);

/// A flush's extents as its row has them. One summary stands for all, and none for unknown ones.
struct ExtentColumns {
  std::vector<StoredExtent> extents;
  std::vector<format::Summary> summaries;

  static ExtentColumns of(const StoredFlush& flush) {
    ExtentColumns columns;
    for (const PlacedExtent& placed : flush.extents) {
      columns.extents.push_back({placed.extent, placed.first_offset});
      columns.summaries.push_back(placed.summary);
    }
    if (std::ranges::count(columns.summaries, columns.summaries[0]) == std::ssize(flush.extents))
      columns.summaries.resize(1);
    return columns;
  }

  void put_into(StoredFlush& flush) const {
    flush.extents.clear();
    for (const auto& [extent, first_offset] : extents) {
      const std::size_t index = std::min(flush.extents.size(), summaries.size() - 1);
      flush.extents.push_back(
          {extent, first_offset, summaries.empty() ? format::Summary{} : summaries[index]});
    }
  }
};

}  // namespace

Catalog::Catalog(const std::filesystem::path& path, const std::string& vfs,
                 const std::filesystem::path& shown_path)
    : database_{path, vfs, shown_path} {
  // Exclusive mode needs no shared-memory file, and does not depend on locks that the closing of
  // some other descriptor in the process would drop. NORMAL syncs checkpoints; commit() does the
  // rest.
  database_.script(fmt::format(
      "PRAGMA locking_mode = EXCLUSIVE; PRAGMA page_size = {}; PRAGMA synchronous = NORMAL;",
      page_bytes));
  prepare_schema();
  // A commit that was reported as failed, or never answered, may have come back unsynced.
  database_.rewrite_log();
  database_.sync_log();
}

void Catalog::check_integrity() {
  const std::string verdict = column<std::string>("PRAGMA integrity_check(1)").at(0);
  if (verdict != "ok")
    database_.fail(ErrorCode::damaged,
                   "it is damaged: " + escape(verdict.substr(verdict.rfind('\n') + 1)));
}

void Catalog::prepare_schema() {
  const auto number = [&](const char* sql) { return column<std::int64_t>(sql).at(0); };
  if (number("SELECT count(*) FROM sqlite_master") == 0) {
    database_.script(fmt::format(
        "PRAGMA journal_mode = WAL; BEGIN; {} PRAGMA application_id = {}; PRAGMA user_version = 1;"
        "COMMIT;",
        version_1, application_id));
    database_.fold_log();
  }
  if (number("PRAGMA application_id") != application_id) {
    database_.fail(ErrorCode::damaged, "it is not a Runnel catalog");
  }
  version_ = number("PRAGMA user_version");
  if (version_ < 1 || version_ > schema_version) {
    database_.fail(
        ErrorCode::unsupported_version,
        fmt::format("it has format version {}, and this Runnel reads up to {}; upgrade Runnel",
                    version_, schema_version));
  }
  // Pages of another size would pass unchecked.
  if (number("PRAGMA page_size") != page_bytes)
    database_.fail(ErrorCode::damaged, "its pages have the wrong size");
  database_.script("PRAGMA journal_mode = WAL; SELECT count(*) FROM host;");
  has_cold_tier_ = has_table("objects");
}

// One transaction, so a crash leaves the old version or the new one.
void Catalog::migrate() {
  std::string steps = version_ < 2 ? to_version_2 : "";
  if (!std::exchange(has_cold_tier_, true)) steps += cold_tier_tables;
  for (const auto& [name, otherwise] : topic_columns()) {
    if (!has_topic_column(name))
      steps += fmt::format("ALTER TABLE topics ADD COLUMN {} DEFAULT {};", name, otherwise);
  }
  if (version_ < 3) steps += to_version_3;
  if (steps.empty()) return;
  database_.script("BEGIN;" + steps);
  version_ = schema_version;
  require_sync();
  commit();
}

std::uint64_t Catalog::layout() { return schema_version * 1000 + topic_columns().size(); }

bool Catalog::has_table(const std::string& name) {
  return !column<int>("SELECT 1 FROM sqlite_master WHERE name = ?", name).empty();
}

bool Catalog::has_topic_column(const std::string& name) {
  return !column<int>("SELECT 1 FROM pragma_table_info('topics') WHERE name = ?", name).empty();
}

void Catalog::end_transaction() {
  journal_transaction();
  if (database_.in_transaction()) database_.query("COMMIT").step();
}

void Catalog::roll_back() {
  if (changes_) changes_->drop();
  if (database_.in_transaction()) database_.query("ROLLBACK").step();
}

void Catalog::commit() {
  if (keeper_ != nullptr) {
    // Even an answer that changes nothing must not come from a deposed leader.
    if (!journal_transaction()) keeper_->confirm();
    needs_sync_ = false;
    note_synced(writes_);
  }
  end_transaction();
  if (std::exchange(needs_sync_, false)) {
    database_.sync_log();
    note_synced(writes_);
  }
}

std::uint64_t Catalog::witness() { return column<std::uint64_t>("SELECT witness FROM host").at(0); }

void Catalog::set_witness(std::uint64_t id) { write("UPDATE host SET witness = ?", id); }

ClockLeap Catalog::clock_leap() {
  const auto [from, to] = pairs<Timestamp, Timestamp>("SELECT leap_from, leap_to FROM host").at(0);
  return {from, to};
}

void Catalog::save_clock_leap(const ClockLeap& leap) {
  write("UPDATE host SET leap_from = ?, leap_to = ?", leap.from, leap.to);
}

std::vector<Topic> Catalog::topics() {
  std::vector<Topic> topics;
  std::vector<std::string> columns;
  for (const auto& [name, otherwise] : topic_columns())
    columns.push_back(has_topic_column(name) ? name : otherwise);
  const std::string sql =
      fmt::format("SELECT {} FROM topics WHERE name IS NOT NULL", fmt::join(columns, ", "));
  for (Query rows = database_.query(made_sql_.insert(sql).first->c_str()); rows.step();) {
    Topic& topic = topics.emplace_back();
    int column = 0;
    for_each_topic_field(
        topic, [&]<class Field>(const char*, Field& field) { field = rows.get<Field>(column++); });
    for_each_topic_setting([&](const auto& setting) {
      topic.*setting.value = setting.from_number(rows.get<std::uint64_t>(column++));
    });
    topic.head = point_at(topic, last_index);
  }
  return topics;
}

void Catalog::save_topic(const Topic& topic) {
  static const std::string sql = save_topic_sql();
  begin_write();
  Query row = database_.query(sql.c_str());
  int column = 0;
  for_each_topic_field(topic, [&](const char*, const auto& field) { row.bind(++column, field); });
  for_each_topic_setting(
      [&](const auto& setting) { row.bind(++column, setting.to_number(topic.*setting.value)); });
  row.step();
  require_sync();
}

void Catalog::save_synced_point(const Topic& topic) {
  write_soon("UPDATE topics SET synced = ? WHERE key = ?", topic.synced, topic.key);
}

void Catalog::save_merged_point(const Topic& topic) {
  write_unsynced("UPDATE topics SET merged = ? WHERE key = ?", topic.merged, topic.key);
}

void Catalog::delete_topic(TopicKey topic) {
  write("UPDATE topics SET name = NULL WHERE key = ?", topic);
  write("DELETE FROM slots WHERE topic = ?", topic);
  write("DELETE FROM doubts WHERE topic = ?", topic);
  write("DELETE FROM tags WHERE topic = ?", topic);
  write("UPDATE segments SET state = 'deleting' WHERE topic = ?", topic);
}

std::vector<Catalog::TopicFolder> Catalog::topic_folders() {
  std::vector<TopicFolder> folders;
  for (Query rows = database_.query("SELECT key, id, name IS NULL FROM topics"); rows.step();) {
    TopicFolder& folder = folders.emplace_back();
    rows.read(folder.key, folder.id, folder.deleted);
  }
  return folders;
}

void Catalog::forget_topic(TopicKey topic) {
  write_unsynced("DELETE FROM segments WHERE topic = ?", topic);
  write_unsynced("DELETE FROM topics WHERE key = ?", topic);
}

void Catalog::add_flush(TopicKey topic, const StoredFlush& flush) {
  const ExtentColumns columns = ExtentColumns::of(flush);
  write_unsynced("INSERT INTO flushes VALUES (?, ?, ?, ?, ?, ?, ?)", topic, flush.index,
                 flush.segment, flush.time, columns.extents, columns.summaries, flush.span.count());
}

void Catalog::scan_flushes(const Topic& topic, FlushIndex first,
                           const std::function<bool(const StoredFlush&)>& visit) {
  // Columns that version 1 lacks read as empty.
  Query rows = database_.query(
      "SELECT * FROM flushes WHERE topic = ? AND flush >= ? ORDER BY flush", topic.key, first);
  const auto misplaced = [&](const PlacedExtent& placed) {
    return placed.extent.partition >= topic.partitions();
  };
  StoredFlush flush;
  ExtentColumns columns;
  while (rows.step()) {
    TopicKey key{};
    std::int64_t span = 0;
    rows.read(key, flush.index, flush.segment, flush.time, columns.extents, columns.summaries,
              span);
    flush.span = std::chrono::nanoseconds{span};
    columns.put_into(flush);
    if (flush.extents.empty() || std::ranges::any_of(flush.extents, misplaced)) {
      database_.fail(ErrorCode::damaged, "it holds a malformed flush");
    }
    if (!visit(flush)) return;
  }
}

void Catalog::drop_flush(TopicKey topic, const StoredFlush& flush) {
  write("DELETE FROM flushes WHERE topic = ? AND flush = ?", topic, flush.index);
  write("UPDATE checkpoints SET bytes = bytes - ?, holes = holes + ? WHERE topic = ? AND flush > ?",
        flush.bytes(), flush.records(), topic, flush.index);
}

void Catalog::cap_times(TopicKey topic, FlushIndex first, FlushIndex last, Timestamp time) {
  write_unsynced(
      "UPDATE flushes SET time = ?4 WHERE topic = ?1 AND flush BETWEEN ?2 AND ?3 AND time > ?4",
      topic, first, last, time);
  write_unsynced(
      "UPDATE checkpoints SET time = ?4 WHERE topic = ?1 AND flush BETWEEN ?2 AND ?3 AND time > ?4",
      topic, first, last, time);
}

std::vector<SegmentId> Catalog::segments_flushed_since(TopicKey topic, FlushIndex first) {
  return column<SegmentId>(
      "SELECT id FROM segments WHERE topic = ? AND state != 'deleting' AND last_flush >= ?", topic,
      first);
}

Catalog::Pruned Catalog::prune_flushes(TopicKey topic, FlushIndex floor, std::size_t most) {
  FlushIndex bound = std::min(floor, last_index);
  Pruned pruned;
  std::size_t count = 0;
  StoredFlush flush;
  ExtentColumns columns;
  for (Query rows = database_.query("SELECT flush, segment, extents FROM flushes WHERE topic = ? "
                                    "AND flush < ? ORDER BY flush",
                                    topic, bound);
       !pruned.more && rows.step();) {
    rows.read(flush.index, flush.segment, columns.extents);
    columns.put_into(flush);
    pruned.more = ++count > most;
    if (pruned.more) bound = flush.index;
    if (pruned.more || flush.extents.empty()) continue;
    pruned.deleted_up_to[flush.segment] = flush.end();
    pruned.bytes[flush.segment] += flush.bytes();
  }
  write_unsynced("DELETE FROM flushes WHERE topic = ? AND flush < ?", topic, bound);
  write_unsynced("DELETE FROM checkpoints WHERE topic = ? AND flush < ?", topic, bound);
  std::erase_if(pruned.deleted_up_to, [this](const auto& entry) {
    return column<SegmentId>(
               "UPDATE segments SET deleted_up_to = ? WHERE id = ? AND state != 'deleting' "
               "RETURNING id",
               entry.second, entry.first)
        .empty();
  });
  return pruned;
}

void Catalog::add_checkpoint(TopicKey topic, const LogPoint& point) {
  write_unsynced("REPLACE INTO checkpoints VALUES (?, ?, ?, ?, ?, ?, ?)", topic, point.flush,
                 point.bytes, point.time, point.ends, point.latest_event, point.holes);
}

LogPoint Catalog::checkpoint_before(const Topic& topic, FlushIndex index) {
  Query rows = database_.query(
      "SELECT * FROM checkpoints WHERE topic = ? AND flush BETWEEN ? AND ? "
      "ORDER BY flush DESC LIMIT 1",
      topic.key, topic.floor.flush, index);
  LogPoint point = topic.floor;
  if (TopicKey key{}; rows.step())
    rows.read(key, point.flush, point.bytes, point.time, point.ends, point.latest_event,
              point.holes);
  if (point.ends.empty() || point.ends.size() > topic.partitions()) {
    database_.fail(ErrorCode::damaged, "it holds a malformed list of offsets");
  }
  // The partitions that were added since were empty.
  point.ends.resize(topic.partitions());
  return point;
}

LogPoint Catalog::checkpoint_after(const Topic& topic, FlushIndex index) {
  const auto found = column<FlushIndex>(
      "SELECT flush FROM checkpoints WHERE topic = ? AND flush > ? ORDER BY flush LIMIT 1",
      topic.key, index);
  return found.empty() ? topic.head : checkpoint_before(topic, found[0]);
}

LogPoint Catalog::point_at(const Topic& topic, FlushIndex index) {
  LogPoint point = checkpoint_before(topic, index);
  scan_flushes(topic, point.flush, [&](const StoredFlush& flush) {
    if (flush.index < index) point.pass(flush);
    return flush.index + 1 < index;
  });
  return point;
}

void Catalog::count_holes(Topic& topic) {
  std::uint64_t records = topic.floor.offsets() - topic.floor.holes;
  FlushIndex next = topic.floor.flush;
  for (const FlushIndex index : column<FlushIndex>(
           "SELECT flush FROM checkpoints WHERE topic = ? AND flush >= ? ORDER BY flush", topic.key,
           next)) {
    scan_flushes(topic, std::exchange(next, index), [&](const StoredFlush& flush) {
      if (flush.index < index) records += flush.records();
      return flush.index < index;
    });
    LogPoint point = checkpoint_before(topic, index);
    point.holes = point.offsets() - records;
    add_checkpoint(topic.key, point);
  }
  topic.head = point_at(topic, last_index);
  topic.holes_are_counted = true;
  save_topic(topic);
}

void Catalog::add_unverified_range(TopicKey topic, FlushIndex first, FlushIndex end) {
  write("REPLACE INTO doubts VALUES (?, ?, ?)", topic, first, end);
}

std::vector<std::pair<FlushIndex, FlushIndex>> Catalog::take_unverified_ranges(TopicKey topic) {
  auto ranges =
      pairs<FlushIndex, FlushIndex>("SELECT first, end_flush FROM doubts WHERE topic = ?", topic);
  write("DELETE FROM doubts WHERE topic = ?", topic);
  return ranges;
}

std::vector<Writer> Catalog::writers() {
  std::vector<Writer> writers;
  Query rows = database_.query(
      "SELECT *, 1 + ifnull((SELECT max(sequence) FROM receipts WHERE writer = id), 0) FROM "
      "writers");
  while (rows.step()) {
    Writer& writer = writers.emplace_back();
    rows.read(writer.id, writer.topic, writer.client, writer.lost_at, writer.role, writer.user,
              writer.next_sequence);
  }
  return writers;
}

void Catalog::save_writer(const Writer& writer) {
  write("REPLACE INTO writers VALUES (?, ?, ?, ?, ?, ?)", writer.id, writer.topic, writer.client,
        writer.lost_at, writer.role, writer.user);
}

void Catalog::forget_writer(WriterId writer) {
  write("DELETE FROM writers WHERE id = ?", writer);
  write("DELETE FROM receipts WHERE writer = ?", writer);
  write(
      "UPDATE segments SET state = 'deleting' WHERE state = 'sealed' AND writer = ? AND last_flush "
      "IS NULL",
      writer);
}

void Catalog::add_receipt(WriterId writer, std::uint64_t sequence, const Receipt& receipt,
                          std::uint64_t answered) {
  write_unsynced("DELETE FROM receipts WHERE writer = ? AND sequence <= ?", writer, answered);
  write_unsynced("INSERT INTO receipts VALUES (?, ?, ?, ?)", writer, sequence, receipt.offsets,
                 receipt.fingerprint);
}

std::optional<Receipt> Catalog::receipt(WriterId writer, std::uint64_t sequence) {
  Query rows =
      database_.query("SELECT offsets, fingerprint FROM receipts WHERE writer = ? AND sequence = ?",
                      writer, sequence);
  if (!rows.step()) return std::nullopt;
  Receipt receipt;
  rows.read(receipt.offsets, receipt.fingerprint);
  return receipt;
}

SegmentId Catalog::add_segment(TopicKey topic, WriterId writer) {
  write("INSERT INTO segments(topic, writer, state, end_position) VALUES (?, ?, 'open', ?)", topic,
        writer, format::first_batch_position);
  return static_cast<SegmentId>(database_.last_row_id());
}

std::vector<OpenSegment> Catalog::open_segments() {
  std::vector<OpenSegment> segments;
  Query rows =
      database_.query("SELECT id, topic, writer, end_position FROM segments WHERE state = 'open'");
  while (rows.step()) {
    OpenSegment& segment = segments.emplace_back();
    rows.read(segment.id, segment.topic, segment.writer, segment.end);
  }
  return segments;
}

std::vector<SegmentId> Catalog::segments_of(TopicKey topic) {
  return column<SegmentId>("SELECT id FROM segments WHERE topic = ?", topic);
}

std::vector<std::pair<SegmentId, FilePosition>> Catalog::committed_ends(TopicKey topic) {
  return pairs<SegmentId, FilePosition>(
      "SELECT id, end_position FROM segments WHERE topic = ? AND state != 'deleting' AND "
      "last_flush NOTNULL",
      topic);
}

std::vector<Catalog::Tail> Catalog::durable_tails() { return tails("NOT buffered"); }

std::vector<Catalog::Tail> Catalog::leased_tails() {
  if (version_ < 2) return {};
  return tails(fmt::format("writer IN (SELECT id FROM writers WHERE role = {})",
                           raw(WriterRole::lease_holder)));
}

std::vector<Catalog::Tail> Catalog::tails(std::string_view condition) {
  const std::string sql = fmt::format(
      "SELECT topics.id, segments.id, end_position, "
      "ifnull((SELECT max(sequence) FROM receipts WHERE receipts.writer = segments.writer), 0) "
      "FROM segments JOIN topics ON key = topic WHERE state = 'open' AND {}",
      condition);
  std::vector<Tail> tails;
  Query rows = database_.query(made_sql_.insert(sql).first->c_str());
  while (rows.step()) {
    Tail& tail = tails.emplace_back();
    rows.read(tail.topic, tail.segment, tail.end, tail.last_sequence);
  }
  return tails;
}

void Catalog::extend_segment(const OpenSegment& segment, FlushIndex flush) {
  write_unsynced(
      "UPDATE segments SET end_position = ?2, first_flush = ifnull(first_flush, ?3), last_flush = "
      "?3 "
      "WHERE id = ?1",
      segment.id, segment.end, flush);
}

std::vector<SegmentId> Catalog::open_segments_before(TopicKey topic, FlushIndex flush) {
  return column<SegmentId>(
      "SELECT id FROM segments WHERE topic = ? AND state = 'open' AND first_flush < ?", topic,
      flush);
}

void Catalog::seal_segment(SegmentId segment) {
  // It may have had all of its flushes replaced.
  write(
      "UPDATE segments SET state = iif(first_flush > last_flush, 'deleting', 'sealed') WHERE id = "
      "?",
      segment);
}

void Catalog::mark_deleting(const Topic& topic) {
  write(
      "UPDATE segments SET state = 'deleting' WHERE topic = ? AND state = 'sealed' AND last_flush "
      "< ?",
      topic.key, topic.floor.flush);
}

std::vector<std::pair<Uuid, SegmentId>> Catalog::deleting_segments() {
  return pairs<Uuid, SegmentId>(
      "SELECT topics.id, segments.id FROM segments JOIN topics ON key = topic "
      "WHERE state = 'deleting' ORDER BY topic, segments.id");
}

std::vector<std::pair<SegmentId, FilePosition>> Catalog::partly_deleted_segments(TopicKey topic) {
  return pairs<SegmentId, FilePosition>(
      "SELECT id, deleted_up_to FROM segments WHERE topic = ? AND state != 'deleting' AND "
      "deleted_up_to > 0",
      topic);
}

SegmentId Catalog::last_segment() {
  return column<SegmentId>("SELECT ifnull(max(seq), 0) FROM sqlite_sequence").at(0);
}

void Catalog::forget_segment(SegmentId segment) {
  write_unsynced("DELETE FROM segments WHERE id = ?", segment);
}

void Catalog::scan_positions(const std::function<void(const std::string&, TopicKey, std::uint32_t,
                                                      const StoredPosition&)>& visit) {
  std::string group;
  TopicKey topic{};
  std::uint32_t partition = 0;
  StoredPosition stored;
  for (Query rows = database_.query("SELECT group_name, topic, part, position, positioned, "
                                    "generation, holder, held, missed, awaited FROM slots");
       rows.step();) {
    rows.read(group, topic, partition, stored.position, stored.positioned, stored.generation,
              stored.holder, stored.held, stored.missed, stored.awaited);
    visit(group, topic, partition, stored);
  }
}

void Catalog::save_holder(const std::string& group, TopicKey topic, std::uint32_t partition,
                          const StoredPosition& stored) {
  write("REPLACE INTO slots VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?)", group, topic, partition,
        stored.position, stored.positioned, stored.generation, stored.holder, stored.held,
        stored.missed, stored.awaited);
}

void Catalog::save_position(const std::string& group, TopicKey topic, std::uint32_t partition,
                            const StoredPosition& stored) {
  write_soon(
      "UPDATE slots SET position = ?, missed = ? WHERE topic = ? AND group_name = ? AND part = ?",
      stored.position, stored.missed, topic, group, partition);
}

void Catalog::delete_group(const std::string& group) {
  write("DELETE FROM slots WHERE group_name = ?", group);
  write("DELETE FROM patterns WHERE group_name = ?", group);
}

void Catalog::delete_positions(const std::string& group, TopicKey topic) {
  write("DELETE FROM slots WHERE topic = ? AND group_name = ?", topic, group);
}

std::vector<std::pair<std::string, StoredMember>> Catalog::members() {
  std::vector<std::pair<std::string, StoredMember>> all;
  for (Query rows = database_.query("SELECT * FROM members"); rows.step();) {
    auto& [group, member] = all.emplace_back();
    std::int64_t patience_ns = 0;
    rows.read(group, member.id, patience_ns, member.likeness, member.last_ack);
    member.patience = std::chrono::nanoseconds{patience_ns};
  }
  return all;
}

void Catalog::save_member(const std::string& group, const StoredMember& member) {
  write_unsynced("REPLACE INTO members VALUES (?, ?, ?, ?, ?)", group, member.id,
                 member.patience.count(), member.likeness, member.last_ack);
}

void Catalog::delete_member(const std::string& group, ClientId id) {
  write_unsynced("DELETE FROM members WHERE group_name = ? AND id = ?", group, id);
}

std::vector<StoredPattern> Catalog::patterns() {
  std::vector<StoredPattern> all;
  for (Query rows = database_.query("SELECT * FROM patterns"); rows.step();) {
    StoredPattern& stored = all.emplace_back();
    rows.read(stored.group, stored.pattern, stored.shared, stored.user);
  }
  return all;
}

void Catalog::save_pattern(const StoredPattern& stored) {
  write("REPLACE INTO patterns VALUES (?, ?, ?, ?)", stored.group, stored.pattern, stored.shared,
        stored.user);
}

void Catalog::remove_pattern(const std::string& group, const std::string& pattern) {
  write("DELETE FROM patterns WHERE group_name = ? AND pattern = ?", group, pattern);
}

}  // namespace runnel::broker
