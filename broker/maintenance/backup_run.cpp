#include "broker/maintenance/backup_run.h"

#include <fstream>

#include "broker/catalog/flush_table.h"
#include "broker/catalog/object_table.h"
#include "broker/catalog/segment_table.h"
#include "broker/catalog/topic_table.h"
#include "broker/directory/catalog_directory.h"
#include "broker/directory/store_access.h"
#include "broker/maintenance/backup_erasure.h"
#include "stream/base/small_files.h"
#include "stream/protocol/credentials.h"

namespace runnel::broker {
namespace {

namespace fs = std::filesystem;

// A broker's syncs on the same disk would wait behind one long sync of a whole segment.
constexpr std::uint64_t copied_bytes_per_sync = 4_MiB;

constexpr std::string_view draft_file = "catalog.draft";
/// Each line has a segment, and where damage began in it when it was copied.
constexpr std::string_view damage_file = "backup-damage";

/// Whether a flush of `topic` lies in bytes that held another one in `earlier`.
bool has_other_flushes(Catalog& catalog, const Topic& topic, Catalog& earlier, const Topic& old) {
  const auto committed = SegmentTable{earlier}.committed_ends(old.key);
  const SegmentEnds ends{committed.begin(), committed.end()};
  const auto is_same_batch = [](const PlacedExtent& one, const PlacedExtent& other) {
    return one.extent.file_offset == other.extent.file_offset &&
           one.extent.num_bytes == other.extent.num_bytes && one.summary == other.summary;
  };
  bool differs = false;
  FlushTable{catalog}.scan(topic, topic.floor.flush, [&](const StoredFlush& flush) {
    const auto end = ends.find(flush.segment);
    if (end == ends.end() || flush.extents.front().extent.file_offset >= end->second) return true;
    differs = true;
    FlushTable{earlier}.scan(old, flush.index, [&](const StoredFlush& known) {
      differs = known.index != flush.index || known.segment != flush.segment ||
                !std::ranges::equal(known.extents, flush.extents, is_same_batch);
      return false;
    });
    return !differs;
  });
  return differs;
}

// Opening an object asks nothing of S3, so only a read shows that it is missing.
bool is_missing(ReadableFile& file, FilePosition position) try {
  file.read_now(position, 1);
  return false;
} catch (const Error& error) {
  if (error.code() != ErrorCode::damaged) throw;
  return true;
}

}  // namespace

BackupRun::BackupRun(Disk& disk, fs::path source, const fs::path& destination, Catalog& catalog,
                     ColdRecords cold)
    : disk_{disk}, source_{std::move(source)}, catalog_{catalog} {
  take_destination(destination);
  note_kind(cold);
  take_up_earlier_run();
}

void BackupRun::note_kind(ColdRecords cold) {
  const fs::path note = path_ / backup_without_cold_file;
  if (cold == ColdRecords::copied) return disk_.remove_now(note);
  if (fs::exists(note)) return;
  if (fs::exists(path_ / catalog_file)) {
    throw make_error(ErrorCode::conflict,
                     "{} is a whole backup, and would lose its cold records: name a new directory",
                     quote(path_.native()));
  }
  disk_.create(note);
}

std::uint64_t BackupRun::fetch_cold(SegmentFiles files, const Task& on_progress) {
  std::uint64_t bytes = 0;
  for (const StoredObject& object : ObjectTable{catalog_}.all()) {
    const auto known = already_copied_.find(object.segment);
    const FilePosition first = known == already_copied_.end() ? FilePosition{} : known->second;
    // A segment whose earlier copy is damaged is left to copy_segments(), which replaces bytes only
    // after the new ones have been verified.
    if (!object.is_readable() || !SegmentTable{catalog_}.is_sealed(object.segment) ||
        raw(first) >= object.size ||
        (known != already_copied_.end() && already_sound_.at(object.segment) < first))
      continue;
    const auto source = files.open(object.topic, object.segment);
    if (!source || is_missing(*source, first)) continue;
    const fs::path path = format::segment_path(path_, object.topic, object.segment);
    disk_.make_directory(path.parent_path());
    bytes += copy_segment(*source, path, first, FilePosition{object.size});
    disk_.sync_directory(path.parent_path());
    fetched_[object.segment] = path;
    on_progress();
  }
  return bytes;
}

std::shared_ptr<ReadableFile> BackupRun::open_fetched(SegmentId segment) const {
  const auto found = fetched_.find(segment);
  return found == fetched_.end() ? nullptr : disk_.open(found->second);
}

void BackupRun::take_destination(const fs::path& destination) {
  const std::string id = store_id(source_);
  const fs::path note = destination / backup_source_file;
  const bool is_backup = fs::exists(note);
  if (!is_backup) make_new_directory(destination, source_);
  if (fs::exists(destination / catalog_file) && (id.empty() || read_small_file(note) != id)) {
    throw make_error(ErrorCode::invalid_argument,
                     "{} is a backup of another store than {}, or from before a broker of this "
                     "version had opened it: name a new directory",
                     quote(destination.native()), quote(source_.native()));
  }
  if (!fs::exists(destination / catalog_file)) {
    overwrite_file(note, id, S_IRUSR | S_IWUSR);
    sync_path(note);
  }
  // With the same token, clients get into the restored store as they are.
  const fs::path token = usable_token_file(source_);
  path_ = target_
              .emplace(BrokerOptions{.data_directory = destination},
                       token.empty() ? "" : given_token(token))
              .path();
  // A broker may have turned the backup into a store just before this took the lock.
  if (!fs::exists(note))
    throw make_error(ErrorCode::invalid_argument, "{} is not empty", quote(destination.native()));
  match_store_access(note, path_);
}

void BackupRun::take_up_earlier_run() {
  std::optional<Catalog> earlier;
  if (const fs::path path = path_ / catalog_file; fs::exists(path)) {
    earlier.emplace(path, "", path).close_cleanly();
    refuse_older_store(*earlier);
  }
  if (!disk_.open(path_ / backup_under_way_file)) disk_.create(path_ / backup_under_way_file);
  disk_.sync_directory(path_);
  cut_backup_to(disk_, path_, earlier ? &*earlier : nullptr);
  if (!earlier) return;
  for (const Topic& topic : TopicTable{*earlier}.all()) {
    for (const auto& [segment, end] : SegmentTable{*earlier}.committed_ends(topic.key)) {
      // A segment that the earlier run left missing or short is copied again.
      const auto file = disk_.open(format::segment_path(path_, topic.id, segment));
      if (file && file->size_now() >= raw(end)) already_copied_[segment] = end;
    }
  }
  already_sound_ = already_copied_;
  std::ifstream damaged{path_ / damage_file};
  for (std::uint64_t segment = 0, position = 0; damaged >> segment >> position;) {
    if (const auto known = already_sound_.find(SegmentId{segment}); known != already_sound_.end())
      known->second = std::min(known->second, FilePosition{position});
  }
}

// A store that was rolled back reuses segment ids and positions for other bytes. Adding to the
// backup would then mix two histories.
void BackupRun::refuse_older_store(Catalog& earlier) {
  std::map<TopicKey, Topic> before;
  for (Topic& topic : TopicTable{earlier}.all()) before.emplace(topic.key, std::move(topic));
  const auto has_gone_back = [&](const Topic& topic) {
    const auto old = before.find(topic.key);
    return old != before.end() && old->second.id == topic.id &&
           ((!topic.buffered && old->second.head.flush > topic.head.flush) ||
            has_other_flushes(catalog_, topic, earlier, old->second));
  };
  if (SegmentTable{earlier}.last_id() > SegmentTable{catalog_}.last_id() ||
      std::ranges::any_of(TopicTable{catalog_}.all(), has_gone_back)) {
    throw make_error(ErrorCode::conflict,
                     "the backup in {} has records that {} has lost: name a new directory",
                     quote(path_.native()), quote(source_.native()));
  }
}

void BackupRun::note_damage(const SegmentEnds& damage) const {
  if (damage.empty()) return disk_.remove_now(path_ / damage_file);
  std::string text;
  for (const auto& [segment, position] : damage)
    text += fmt::format("{} {}\n", raw(segment), raw(position));
  const fs::path draft = path_ / "damage.draft";
  overwrite_file(draft, text, S_IRUSR | S_IWUSR);
  match_store_access(draft, path_);
  sync_path(draft);
  fs::rename(draft, path_ / damage_file);
  disk_.sync_directory(path_);
}

std::uint64_t BackupRun::copy_segments(SegmentFiles files, const SegmentEnds& damage,
                                       const Task& on_progress) {
  std::uint64_t bytes = 0;
  const std::vector<SegmentTable::Tail> mandated = SegmentTable{catalog_}.mandated_tails();
  for (const Topic& topic : TopicTable{catalog_}.all()) {
    const std::uint64_t before = bytes;
    disk_.make_directory(format::topic_directory(path_, topic.id));
    for (const auto& [segment, end] : ends_in_backup(disk_, source_, catalog_, topic, mandated)) {
      // Damaged bytes in the backup are replaced only if the original has just passed its check.
      const SegmentEnds& kept = damage.contains(segment) ? already_copied_ : already_sound_;
      const auto known = kept.find(segment);
      const FilePosition first = known == kept.end() ? FilePosition{} : known->second;
      if (first >= end || fetched_.contains(segment)) continue;
      const auto source = files.open(topic.id, segment);
      if (!source || is_missing(*source, first)) continue;  // The check has reported it.
      bytes += copy_segment(*source, format::segment_path(path_, topic.id, segment), first, end);
      on_progress();
    }
    if (bytes > before) disk_.sync_directory(format::topic_directory(path_, topic.id));
  }
  disk_.sync_directory(format::topics_directory(path_));
  // Each segment's first damage is noted, so that a later run checks and copies it again from
  // there.
  SegmentEnds doubts = damage;
  for (auto& [segment, position] : doubts) {
    if (already_sound_.contains(segment) &&
        already_sound_.at(segment) < already_copied_.at(segment))
      position = std::min(position, already_sound_.at(segment));
  }
  note_damage(doubts);
  return bytes;
}

// What was committed after the snapshot would make the catalog look out of date, so the copy stops
// at `end`.
std::uint64_t BackupRun::copy_segment(ReadableFile& source, const fs::path& path,
                                      FilePosition first, FilePosition end) {
  std::shared_ptr<File> copy = disk_.open(path);
  if (!copy) copy = disk_.create(path);
  std::ofstream out{path, std::ios::binary | std::ios::in};
  std::uint64_t size = raw(first);
  while (size < raw(end)) {
    const std::string part =
        source.read_now(FilePosition{size}, std::min(copied_bytes_per_sync, raw(end) - size));
    if (part.empty()) break;
    // Where retention has freed part of the file, the copy takes no space either.
    if (part.find_first_not_of('\0') != std::string::npos) {
      if (!(out.seekp(static_cast<std::streamoff>(size)) << part << std::flush))
        throw file_error("write to", path, errno);
      copy->sync_now();
    }
    size += part.size();
  }
  if (fs::file_size(path) < size) {
    fs::resize_file(path, size);
    copy->sync_now();
  }
  return size - raw(first);
}

void BackupRun::finish() {
  const fs::path draft = path_ / draft_file;
  disk_.remove_now(draft);
  const auto file = disk_.create(draft);
  match_store_access(draft, path_);
  catalog_.database().copy_to(draft);
  file->sync_now();
  disk_.remove_now(path_ / catalog_log_file);
  fs::rename(draft, path_ / catalog_file);
  disk_.sync_directory(path_);
  cut_backup_to(disk_, path_, &catalog_);
  erase_deleted_records(disk_, path_, catalog_);
  disk_.remove_now(path_ / backup_under_way_file);
  disk_.sync_directory(path_);
}

}  // namespace runnel::broker
