#include "broker/catalog/schema.h"

#include <array>

#include "broker/catalog/catalog.h"

namespace runnel::broker {
namespace {

// Lists of offsets and of extents are packed arrays: of Offset, StoredExtent and format::Summary.
constexpr const char* format_1 = R"sql(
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

constexpr const char* format_2 = R"sql(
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
  ALTER TABLE topics ADD COLUMN merged;
  ALTER TABLE topics ADD COLUMN compacted;
  ALTER TABLE topics ADD COLUMN compacted_ends;
  ALTER TABLE topics ADD COLUMN tombstones_before;
  ALTER TABLE topics ADD COLUMN tombstones_since;
  ALTER TABLE topics ADD COLUMN grown_at;
  ALTER TABLE topics ADD COLUMN saved_bytes;
  ALTER TABLE topics ADD COLUMN starts;
  ALTER TABLE topics ADD COLUMN note;
  ALTER TABLE topics ADD COLUMN compression DEFAULT 0;
  ALTER TABLE topics ADD COLUMN compact DEFAULT 0;
  ALTER TABLE topics ADD COLUMN tombstone_ms DEFAULT 86400000;
)sql";

// Runnel 0.2.0 added the cold tier without raising the version, so most stores of version 2 have
// it.
void add_cold_tier(Catalog& catalog) {
  if (catalog.has_table("objects")) return;
  catalog.database().script(R"sql(
  CREATE TABLE objects(
    id INTEGER PRIMARY KEY, segment, topic, topic_id BLOB, size, live_bytes, state, owner);
  ALTER TABLE host ADD COLUMN cold_store TEXT DEFAULT '';
  ALTER TABLE segments ADD COLUMN object;
  CREATE INDEX warm_segments ON segments(topic, last_flush) WHERE state = 'sealed' AND object IS NULL;
  ALTER TABLE topics ADD COLUMN cold_after_ms DEFAULT 0;
)sql");
}

// Format 2 did not note which segments had lost a part to rewriting, so any of them may have.
constexpr const char* holes_claims_and_members = R"sql(
  ALTER TABLE topics ADD COLUMN floor_holes;
  ALTER TABLE topics ADD COLUMN holes_are_counted;
  ALTER TABLE topics ADD COLUMN damage_first;
  ALTER TABLE topics ADD COLUMN damage_end;
  ALTER TABLE topics ADD COLUMN damage;
  ALTER TABLE topics ADD COLUMN compact_after_ms DEFAULT 3600000;
  ALTER TABLE checkpoints ADD COLUMN holes DEFAULT 0;
  ALTER TABLE segments ADD COLUMN has_remains DEFAULT 0;
  UPDATE segments SET has_remains = 1 WHERE topic IN (SELECT key FROM topics WHERE merged > 0);
  CREATE TABLE claims(number INTEGER PRIMARY KEY, id, owner, answer_ms);
  ALTER TABLE host ADD COLUMN adopting DEFAULT 0;
  ALTER TABLE slots ADD COLUMN awaited DEFAULT 0;
  CREATE TABLE members(
    group_name TEXT, id INTEGER, patience, likeness TEXT, last_ack,
    PRIMARY KEY (group_name, id)) WITHOUT ROWID;
)sql";

// The old column has to go, because its constraint allows only three states. Writer 0 is the
// broker. An object's state was 0 uploading, 1 verified, 2 without a file, 3 abandoned or 4
// unneeded.
constexpr const char* one_state_for_a_segment = R"sql(
  DROP INDEX segments_by_topic;
  DROP INDEX segments_by_state;
  DROP INDEX warm_segments;
  ALTER TABLE segments RENAME COLUMN state TO old_state;
  ALTER TABLE segments ADD COLUMN state TEXT;
  UPDATE segments SET state = CASE
    WHEN old_state != 'sealed' THEN old_state
    WHEN last_flush IS NULL THEN iif(writer = 0, 'draft', 'empty')
    ELSE CASE (SELECT objects.state FROM objects WHERE objects.id = object)
      WHEN 0 THEN 'uploading' WHEN 1 THEN 'uploaded' WHEN 2 THEN 'cold' ELSE 'sealed' END END;
  ALTER TABLE segments DROP COLUMN old_state;
  CREATE INDEX segments_by_topic ON segments(topic, state);
  CREATE INDEX segments_by_state ON segments(state, writer);
  CREATE INDEX warm_segments ON segments(topic, last_flush) WHERE state = 'sealed';
  ALTER TABLE objects RENAME COLUMN state TO finished;
  UPDATE objects SET finished = finished IN (1, 2, 4);
)sql";

// The note of a position that Kafka's gateway had stored began with the offset and a space.
constexpr const char* offsets_out_of_notes = R"sql(
  ALTER TABLE slots ADD COLUMN past_end DEFAULT 0;
  UPDATE slots SET
    past_end = iif(positioned, CAST(substr(note, 1, instr(note, x'20') - 1) AS INTEGER) - position, 0),
    note = substr(note, instr(note, x'20') + 1)
  WHERE instr(note, x'20') > 0;
)sql";

// The queues of older formats are in files, which only a leader may read, so its start moves them.
constexpr const char* queues = R"sql(
  CREATE TABLE queues(
    topic INTEGER PRIMARY KEY, max_tries, backoff_ms, max_backoff_ms, fresh, counts BLOB, time, wall_time);
  CREATE TABLE queue_items(
    topic INTEGER, end_item INTEGER, size, stage INTEGER, tries, secret, due INTEGER, reason BLOB,
    PRIMARY KEY (topic, end_item)) WITHOUT ROWID;
  CREATE INDEX queue_items_by_time ON queue_items(topic, stage, due);
)sql";

// Add a step at the end, and never change one that has been released.
constexpr std::array steps{
    Migration{.version = 1, .sql = format_1},
    Migration{.version = 2, .sql = format_2},
    Migration{.version = 3, .code = add_cold_tier},
    Migration{.version = 4, .sql = holes_claims_and_members},
    Migration{.version = 5, .sql = one_state_for_a_segment},
    Migration{.version = 6, .sql = offsets_out_of_notes},
    Migration{.version = 7, .sql = queues},
    Migration{.version = 8, .sql = "ALTER TABLE writers ADD COLUMN may_tag DEFAULT 1"},
};

constexpr bool are_numbered_in_order() {
  std::uint32_t version = 0;
  for (const Migration& step : steps) {
    if (step.version != ++version) return false;
  }
  return true;
}
static_assert(are_numbered_in_order());

}  // namespace

std::span<const Migration> migrations() { return steps; }

}  // namespace runnel::broker
