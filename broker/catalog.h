#pragma once

#include <functional>

#include "broker/model.h"
#include "broker/sqlite.h"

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

  /// Makes the next commit() sync.
  void require_sync() { needs_sync_ = true; }
  void commit();
  /// Counts the writes since it was opened.
  [[nodiscard]] std::uint64_t writes() const { return writes_; }
  /// How many of them are known to be durable, and how many should be soon.
  [[nodiscard]] std::uint64_t synced_writes() const { return synced_writes_; }
  [[nodiscard]] std::uint64_t awaited_writes() const { return awaited_writes_; }
  void note_synced(std::uint64_t writes) { synced_writes_ = std::max(synced_writes_, writes); }
  // These need everything to be committed.
  void checkpoint() { database_.checkpoint(); }
  void checkpoint_if_due(int log_pages) { database_.checkpoint_if_due(log_pages); }
  void copy_to(const std::filesystem::path& path) { database_.copy_to(path); }
  void reserve_space(std::uint64_t bytes) { database_.reserve_space(bytes); }
  Database& database() { return database_; }
  /// Reads all of it.
  void check_integrity();
  /// Lets the log be folded into the database when the catalog closes.
  void close_cleanly() { database_.checkpoint_on_close(true); }

  std::string boot_id();
  void set_boot_id(const std::string& id);

  /// Topics that are not deleted, with their heads.
  std::vector<Topic> topics();
  void save_topic(const Topic& topic);
  /// Synced soon.
  void save_synced_mark(const Topic& topic);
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
  void drop_flush(TopicKey topic, FlushIndex index);
  std::vector<SegmentId> segments_flushed_since(TopicKey topic, FlushIndex first);
  /// Unsynced. Deletes some of the rows below `floor`, and says whether any are left.
  bool prune_flushes(TopicKey topic, FlushIndex floor);

  /// Unsynced. Checkpoints are the sparse index that seeks and start-up begin from.
  void add_checkpoint(TopicKey topic, const Mark& mark);
  /// The last checkpoint at or before `index`, or the floor if that is later.
  Mark checkpoint_before(const Topic& topic, FlushIndex index);

  /// These flushes of a buffered topic may not be on the disk, whatever later syncs say.
  void add_doubt(TopicKey topic, FlushIndex first, FlushIndex end);
  std::vector<std::pair<FlushIndex, FlushIndex>> take_doubts(TopicKey topic);

  std::vector<Writer> writers();
  void save_writer(const Writer& writer);
  /// Also marks its empty segments as deleting, now that it cannot create their files any more.
  void forget_writer(WriterId writer);
  /// Unsynced. Also drops the receipts up to `answered`.
  void add_receipt(WriterId writer, std::uint64_t sequence, const std::vector<Offset>& offsets,
                   std::uint64_t answered);
  std::optional<std::vector<Offset>> receipt(WriterId writer, std::uint64_t sequence);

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
  /// Unsynced.
  void extend_segment(const OpenSegment& segment, FlushIndex flush);
  /// The open segments that have a flush below the topic's floor.
  std::vector<SegmentId> open_segments_below_floor(const Topic& topic);
  void seal_segment(SegmentId segment);
  /// Marks as deleting the sealed segments that are wholly below the topic's floor.
  void condemn_segments(const Topic& topic);
  struct Condemned {
    Uuid topic;
    std::vector<SegmentId> segments;
  };
  /// Some segments of one topic that are marked as deleting.
  Condemned condemned_segments();
  /// Unsynced.
  void forget_segment(SegmentId segment);

  void scan_slots(const std::function<void(const std::string& group, TopicKey,
                                           std::uint32_t partition, const Slot&)>& visit);
  void save_slot(const std::string& group, TopicKey topic, std::uint32_t partition,
                 const Slot& slot);
  /// Synced soon.
  void save_position(const std::string& group, TopicKey topic, std::uint32_t partition,
                     Offset position);
  void delete_group(const std::string& group);
  void delete_slots(const std::string& group, TopicKey topic);

  /// Each named subscriber's group, with one of its patterns.
  std::vector<std::pair<std::string, std::string>> patterns();
  void add_pattern(const std::string& group, const std::string& pattern);
  void remove_pattern(const std::string& group, const std::string& pattern);

 private:
  void prepare_schema();

  template <class... Args>
  void write_unsynced(const char* sql, const Args&... args) {
    ++writes_;
    if (!database_.in_transaction()) database_.query("BEGIN").step();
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

  Database database_;
  std::uint64_t writes_ = 0;
  std::uint64_t synced_writes_ = 0;
  std::uint64_t awaited_writes_ = 0;
  bool needs_sync_ = false;
};

}  // namespace runnel::broker
