#pragma once

#include <functional>
#include <map>

#include "broker/catalog/row_changes.h"
#include "broker/common/claims.h"
#include "broker/common/journal.h"
#include "broker/common/model.h"

namespace runnel::broker {

inline constexpr std::string_view catalog_file = "catalog.db";
inline constexpr std::string_view catalog_log_file = "catalog.db-wal";

/// All of the broker's SQL. Writes gather in one transaction until commit(), which syncs unless
/// every one of them is marked here as "unsynced" or "synced soon".
class Catalog {
 public:
  /// Opens the catalog, or makes an empty one. All that it holds is then durable.
  /// Messages name it `shown_path`, which for a copy is the original.
  Catalog(const std::filesystem::path& path, const std::string& vfs,
          const std::filesystem::path& shown_path);

  /// Brings it to the current version. Until then only topics, flushes and segments can be read.
  void migrate();

  /// Makes the next commit() sync.
  void require_sync() { needs_sync_ = true; }
  /// The writes so far must be synced before anyone hears of them, by commit() or in the
  /// background.
  void require_sync_before_telling() { revealed_writes_ = awaited_writes_ = writes_; }
  [[nodiscard]] std::uint64_t revealed_writes() const { return revealed_writes_; }
  void commit();
  /// Commits what has gathered, and leaves its sync to commit().
  void end_transaction();
  void roll_back();
  [[nodiscard]] bool is_committed() const { return !database_.in_transaction() && !needs_sync_; }
  /// Counts the writes since it was opened.
  [[nodiscard]] std::uint64_t writes() const { return writes_; }
  /// How many of them are known to be durable, and how many should be soon.
  [[nodiscard]] std::uint64_t synced_writes() const { return synced_writes_; }
  [[nodiscard]] std::uint64_t awaited_writes() const { return awaited_writes_; }
  void note_synced(std::uint64_t writes) { synced_writes_ = std::max(synced_writes_, writes); }
  // These need everything to be committed.
  void fold_log() { database_.fold_log(); }
  void fold_log_if_due(int log_pages) { database_.fold_log_if_due(log_pages); }
  void copy_to(const std::filesystem::path& path) { database_.copy_to(path); }
  void reserve_space(std::uint64_t bytes) { database_.reserve_space(bytes); }
  void limit_cache(int pages) { database_.script(fmt::format("PRAGMA cache_size = {}", pages)); }
  Database& database() { return database_; }
  /// Reads all of it.
  void check_integrity();
  /// Lets the log be folded into the database when the catalog closes.
  void close_cleanly() { database_.fold_log_on_close(true); }

  // A catalog that is a copy of what a journal holds.

  struct JournalPlace {
    std::string id;
    std::uint64_t position = 0;
    std::uint64_t stamp = 0;
  };
  /// Rises with each change to the tables' columns, which all copies must have alike.
  static std::uint64_t layout();
  std::optional<JournalPlace> journal_place();
  void join_journal(const std::string& id);
  /// For the snapshot that a journal starts again from. It keeps the stamp, and commits.
  void skip_in_journal_to(std::uint64_t position);
  void leave_journal();
  /// Commits them, unsynced.
  void replay(std::span<const Journal::Entry> entries);
  /// Each throws CatalogFailure unless this broker still leads.
  class Keeper {
   public:
    virtual ~Keeper() = default;
    [[nodiscard]] virtual std::uint64_t position() const = 0;
    virtual void append(const Journal::Entry& entry) = 0;
    virtual void confirm() = 0;
  };
  /// From now on `keeper` makes each transaction durable, in place of a sync, and has a say in each
  /// commit().
  void keep_in(Keeper& keeper);

  /// The id of the last broker's Witness.
  std::uint64_t witness();
  void set_witness(std::uint64_t id);
  ClockLeap clock_leap();
  void save_clock_leap(const ClockLeap& leap);

  /// Topics that are not deleted, with their heads.
  std::vector<Topic> topics();
  void save_topic(const Topic& topic);
  /// Synced soon.
  void save_synced_point(const Topic& topic);
  /// Unsynced.
  void save_merged_point(const Topic& topic);
  /// Drops its name and its positions, which marks its whole directory as deleting.
  void delete_topic(TopicKey topic);
  struct TopicFolder {
    TopicKey key{};
    Uuid id;
    bool deleted = false;
  };
  std::vector<TopicFolder> topic_folders();
  /// Unsynced.
  void forget_topic(TopicKey topic);

  /// Unsynced.
  void add_flush(TopicKey topic, const StoredFlush& flush);
  /// Visits the flushes from `first` on, in order, while `visit` returns true.
  void scan_flushes(const Topic& topic, FlushIndex first,
                    const std::function<bool(const StoredFlush&)>& visit);
  /// Its offsets become a gap. A checkpoint at the head must follow, to keep the topic's ends.
  void drop_flush(TopicKey topic, const StoredFlush& flush);
  /// Unsynced. Lowers the later times of these flushes, and of their checkpoints, to `time`.
  void cap_times(TopicKey topic, FlushIndex first, FlushIndex last, Timestamp time);
  std::vector<SegmentId> segments_flushed_since(TopicKey topic, FlushIndex first);
  struct Pruned {
    /// Whether any rows are left.
    bool more = false;
    /// For the segments that stay: where the flushes that have gone end.
    std::map<SegmentId, FilePosition> deleted_up_to;
    BytesBySegment bytes;
  };
  /// Unsynced. Deletes some of the rows below `floor`.
  Pruned prune_flushes(TopicKey topic, FlushIndex floor, std::size_t most);

  /// Unsynced. Checkpoints are the sparse index that seeks and start-up begin from.
  void add_checkpoint(TopicKey topic, const LogPoint& point);
  /// The last checkpoint at or before `index`, or the floor if that is later.
  LogPoint checkpoint_before(const Topic& topic, FlushIndex index);
  /// The first checkpoint after `index`, or the head.
  LogPoint checkpoint_after(const Topic& topic, FlushIndex index);
  /// The point just before flush `index`. The head, the floor and the result of a seek all come
  /// from here, because only a checkpoint has the offsets that a buffered topic skipped.
  LogPoint point_at(const Topic& topic, FlushIndex index);
  /// Reads all of the topic's flushes, to give its checkpoints and its head their `holes`.
  void count_holes(Topic& topic);

  /// These flushes of a buffered topic may not be on the disk, whatever later syncs say.
  void add_unverified_range(TopicKey topic, FlushIndex first, FlushIndex end);
  std::vector<std::pair<FlushIndex, FlushIndex>> take_unverified_ranges(TopicKey topic);

  std::vector<Writer> writers();
  void save_writer(const Writer& writer);
  /// Also marks its empty segments as deleting, now that it cannot create their files any more.
  void forget_writer(WriterId writer);
  /// Unsynced. Also drops the receipts up to `answered`.
  void add_receipt(WriterId writer, std::uint64_t sequence, const Receipt& receipt,
                   std::uint64_t answered);
  std::optional<Receipt> receipt(WriterId writer, std::uint64_t sequence);

  SegmentId add_segment(TopicKey topic, WriterId writer);
  std::vector<OpenSegment> open_segments();
  std::vector<SegmentId> segments_of(TopicKey topic);
  /// Where the committed bytes end, in each segment that has any and is not being deleted.
  std::vector<std::pair<SegmentId, FilePosition>> committed_ends(TopicKey topic);
  struct Tail {
    Uuid topic;
    SegmentId segment{};
    FilePosition end{};
    /// The last that is committed of the segment's writer.
    std::uint64_t last_sequence = 0;
  };
  /// The open segments of durable topics.
  std::vector<Tail> durable_tails();
  /// Those that may have commits past their end, made under a lease.
  std::vector<Tail> leased_tails();
  /// Unsynced.
  void extend_segment(const OpenSegment& segment, FlushIndex flush);
  /// The open segments that have a flush before that one.
  std::vector<SegmentId> open_segments_before(TopicKey topic, FlushIndex flush);
  void seal_segment(SegmentId segment);
  /// Marks as deleting the sealed segments that are wholly below the topic's floor.
  void mark_deleting(const Topic& topic);
  /// The segments that are marked as deleting, topic by topic.
  std::vector<std::pair<Uuid, SegmentId>> deleting_segments();
  /// With the position up to which each is below the floor.
  std::vector<std::pair<SegmentId, FilePosition>> partly_deleted_segments(TopicKey topic);
  /// The highest id that a segment has ever had.
  SegmentId last_segment();
  /// Unsynced.
  void forget_segment(SegmentId segment);

  // Rewriting. A draft is a segment of the broker's own that has no flushes yet.

  SegmentId add_draft(TopicKey topic);
  void drop_draft(SegmentId draft);
  void drop_all_drafts();
  /// The first flush and the size of the broker's own local segment whose flushes end at `end`.
  std::optional<std::pair<FlushIndex, std::uint64_t>> rewritten_up_to(TopicKey topic,
                                                                      FlushIndex end);
  struct Copy {
    SegmentId draft{};
    FilePosition end{};
    std::vector<StoredFlush> flushes;
  };
  /// Puts a copy in the place of a stretch, and changes the topic's totals, which are left to be
  /// saved. Returns what is no longer needed of the segments that stay.
  std::vector<format::Replaced> replace(Topic& topic, const Stretch& old, const Copy& copy,
                                        std::uint64_t flushes_per_recount);
  struct SegmentBounds {
    SegmentId id{};
    FlushIndex first = 0;
    FlushIndex end = 0;
  };
  /// The segments whose objects still have bytes that a copy has replaced, oldest first.
  std::vector<SegmentBounds> objects_with_remains(const Topic& topic);
  /// Whether none of its flushes has been replaced or deleted.
  bool is_whole(SegmentId segment);
  bool has_flush_from(SegmentId segment, FlushIndex first);
  /// Gives free pages back to the disk, if most are free and that is quick.
  void shrink_if_sparse();

  // The cold tier.

  std::vector<StoredObject> objects();
  /// The one that is being uploaded, or is verified.
  std::optional<StoredObject> object_of(SegmentId segment);
  void save_object(const StoredObject& object);
  /// Unsynced.
  void save_live_bytes(const StoredObject& object);
  /// Unsynced.
  void forget_object(std::uint64_t id);
  /// For a backup that has all segments as files. It commits.
  void forget_all_objects();
  /// Where the objects are.
  std::string cold_location();
  void save_cold_location(const std::string& location);
  struct WarmSegment {
    SegmentId id{};
    FilePosition end{};
    FlushIndex first_flush = 0;
    FlushIndex last_flush = 0;
  };
  /// The oldest sealed segments that have no object, and no flush from `before` on.
  std::vector<WarmSegment> warm_segments(TopicKey topic, FlushIndex before, std::size_t most);
  bool is_sealed(SegmentId segment);
  /// Whether most of it has been freed.
  bool is_hollow(SegmentId segment);
  /// Marks a sealed segment as deleting if it has no flush left. Returns whether it has.
  bool drop_if_dead(SegmentId segment);
  /// Of the segment's flushes from `first` up to `end` that still have their rows.
  std::uint64_t bytes_in(const Topic& topic, SegmentId segment, FlushIndex first, FlushIndex end);
  std::vector<StoredClaim> claims();
  void save_claim(const StoredClaim& claim);
  /// Unsynced.
  void forget_claim(const StoredClaim& claim);
  /// Whether the claims of other stores on its objects are yet to be removed.
  bool is_adopting();
  void save_adopting(bool adopting);

  void scan_positions(
      const std::function<void(const std::string& group, TopicKey, std::uint32_t partition,
                               const StoredPosition&)>& visit);
  void save_holder(const std::string& group, TopicKey topic, std::uint32_t partition,
                   const StoredPosition& stored);
  /// Synced soon.
  void save_position(const std::string& group, TopicKey topic, std::uint32_t partition,
                     const StoredPosition& stored);
  void delete_group(const std::string& group);
  void delete_positions(const std::string& group, TopicKey topic);

  /// Each with its group.
  std::vector<std::pair<std::string, StoredMember>> members();
  /// Unsynced.
  void save_member(const std::string& group, const StoredMember& member);
  /// Unsynced.
  void delete_member(const std::string& group, ClientId id);

  /// Each named subscriber, or with `shared` each group, with one of its patterns.
  std::vector<StoredPattern> patterns();
  void save_pattern(const StoredPattern& stored);
  void remove_pattern(const std::string& group, const std::string& pattern);

  // What gateways and writers keep here.

  /// Unsynced.
  void save_tag(TopicKey topic, const Tag& tag, Timestamp time);
  std::optional<Tag> find_tag(TopicKey topic, const std::string& name);
  std::vector<Tag> find_tags(TopicKey topic, const std::string& prefix, const std::string& first);
  std::size_t count_tags(TopicKey topic, const std::string& prefix);
  using TagPlace = std::pair<TopicKey, std::string>;
  /// Unsynced. Looks at `most` tags from `first` on. Returns where to go on, unless it is done.
  std::optional<TagPlace> forget_tags_before(Timestamp time, const TagPlace& first,
                                             std::size_t most);
  /// It must be synced before anyone hears of it. save_holder() drops the note.
  void save_noted_position(const std::string& group, TopicKey topic, std::uint32_t partition,
                           const StoredPosition& stored, const std::string& note);
  std::string position_note(const std::string& group, TopicKey topic, std::uint32_t partition);

  std::vector<User> users();
  void save_user(const User& user);
  void delete_user(UserId user);

 private:
  void prepare_schema();
  /// Returns whether it has changed anything.
  bool journal_transaction();
  std::vector<format::Replaced> release_segments(const Topic& topic, const Stretch& old);
  std::vector<Tail> tails(std::string_view condition);
  bool has_table(const std::string& name);
  bool has_topic_column(const std::string& name);

  static std::span<const char> as_blob(const std::string& bytes) { return bytes; }

  void begin_write() {
    ++writes_;
    if (!database_.in_transaction()) database_.query("BEGIN").step();
  }
  template <class... Args>
  void write_unsynced(const char* sql, const Args&... args) {
    begin_write();
    database_.query(sql, args...).step();
  }
  template <class... Args>
  void write(const char* sql, const Args&... args) {
    write_unsynced(sql, args...);
    require_sync();
  }
  template <class... Args>
  void write_soon(const char* sql, const Args&... args) {
    write_unsynced(sql, args...);
    awaited_writes_ = writes_;
  }
  template <class T, class... Args>
  std::vector<T> column(const char* sql, const Args&... args) {
    std::vector<T> values;
    for (Query rows = database_.query(sql, args...); rows.step();) values.push_back(rows.get<T>());
    return values;
  }

  template <class First, class Second, class... Args>
  std::vector<std::pair<First, Second>> pairs(const char* sql, const Args&... args) {
    std::vector<std::pair<First, Second>> values;
    for (Query rows = database_.query(sql, args...); rows.step();) {
      auto& [first, second] = values.emplace_back();
      rows.read(first, second);
    }
    return values;
  }

  /// Statements that are put together at run time, whose addresses must last.
  std::set<std::string> made_sql_;
  Database database_;
  Keeper* keeper_ = nullptr;
  std::unique_ptr<RowChanges> changes_;
  std::int64_t version_ = 0;
  std::uint64_t writes_ = 0;
  std::uint64_t synced_writes_ = 0;
  std::uint64_t awaited_writes_ = 0;
  std::uint64_t revealed_writes_ = 0;
  bool has_cold_tier_ = false;
  bool needs_sync_ = false;
};

}  // namespace runnel::broker
