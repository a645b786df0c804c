#pragma once

#include <runnel/maintenance.h>

#include "broker/common/segment_files.h"
#include "broker/directory/backup_directory.h"
#include "broker/directory/data_directory.h"

namespace runnel::broker {

/// Brings a backup up to one state of its store's catalog. Until finish(), the backup still
/// restores to the state of its last run.
class BackupRun {
 public:
  /// Throws unless `destination` is missing, empty or an earlier backup of `source`.
  BackupRun(Disk& disk, std::filesystem::path source, const std::filesystem::path& destination,
            Catalog& catalog, ColdRecords cold);

  /// How far each segment has been verified and copied by earlier runs.
  [[nodiscard]] const SegmentEnds& already_sound() const { return already_sound_; }
  /// Copies what is new of the cold segments, so that they are downloaded once, and the copies are
  /// what is verified. Returns the bytes copied.
  std::uint64_t fetch_cold(SegmentFiles files, const Task& on_progress);
  /// Null unless fetch_cold() has copied the segment.
  [[nodiscard]] std::shared_ptr<ReadableFile> open_fetched(SegmentId segment) const;
  /// `damage` has the position at which each damaged segment first fails its check. Returns the
  /// bytes copied.
  std::uint64_t copy_segments(SegmentFiles files, const SegmentEnds& damage,
                              const Task& on_progress);
  void finish();

 private:
  void take_destination(const std::filesystem::path& destination);
  void note_kind(ColdRecords cold);
  void take_up_earlier_run();
  void refuse_older_store(Catalog& earlier);
  void note_damage(const SegmentEnds& damage) const;
  std::uint64_t copy_segment(ReadableFile& source, const std::filesystem::path& path,
                             FilePosition first, FilePosition end);

  Disk& disk_;
  std::filesystem::path source_;
  Catalog& catalog_;
  std::optional<DataDirectory> target_;
  std::filesystem::path path_;
  SegmentEnds already_copied_;
  SegmentEnds already_sound_;
  std::map<SegmentId, std::filesystem::path> fetched_;
};

}  // namespace runnel::broker
