#pragma once

#include "stream/io/disk.h"

namespace runnel::broker {

inline constexpr std::string_view journal_directory = "journal";

/// What a store keeps of its journal, in DATA/journal/ID: snapshots of the catalog, and marks of
/// how far the journal has been seen to reach. No file is ever changed, so a deposed leader can
/// spoil none. Calls block, and throw Error.
class JournalDirectory {
 public:
  JournalDirectory(Disk& disk, const std::filesystem::path& data_directory, const std::string& id);

  /// The ids of a store's journals: none or one, unless two brokers raced to make the first.
  static std::vector<std::string> ids(Disk& disk, const std::filesystem::path& data_directory);

  void make();

  /// The highest mark. There is none until a broker has led.
  [[nodiscard]] std::optional<std::uint64_t> reached() const;
  /// Also removes the lower marks. A failure is only logged: a broker must be able to lead on a
  /// full disk, because only a leader can make room.
  void mark(std::uint64_t position);

  [[nodiscard]] std::filesystem::path new_snapshot(std::uint64_t position) const;
  /// The snapshots at `position` or later, finished or not, with the latest first.
  [[nodiscard]] std::vector<std::filesystem::path> snapshots_from(std::uint64_t position) const;
  /// A failure is only logged.
  void remove_snapshots_before(std::uint64_t position);

 private:
  void remove_before(std::uint64_t position, std::string_view suffix);
  /// The files whose names have that suffix, with the highest position first.
  [[nodiscard]] std::vector<std::pair<std::uint64_t, std::string>> files(
      std::string_view suffix) const;

  Disk& disk_;
  std::filesystem::path path_;
};

}  // namespace runnel::broker
