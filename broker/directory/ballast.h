#pragma once

#include "stream/io/disk.h"

namespace runnel::broker {

inline constexpr std::string_view ballast_file = "ballast";

/// A file that the broker removes when the disk is full, because even a deletion must first be
/// written to the catalog. Until it has the file back, the broker takes no new records.
class Ballast {
 public:
  Ballast(Disk& disk, const std::filesystem::path& catalog_directory, std::uint64_t bytes)
      : disk_{disk}, path_{catalog_directory / ballast_file}, bytes_{bytes} {}

  [[nodiscard]] const std::optional<Error>& shortage() const { return shortage_; }
  void give_up();
  /// Takes the space if it does not have it, and there is as much again to spare.
  void try_to_hold();
  /// Throws disk_full while the space is given up.
  void require() const;

 private:
  void allocate(std::uint64_t bytes);

  Disk& disk_;
  std::filesystem::path path_;
  std::uint64_t bytes_;
  std::optional<Error> shortage_ = Error{ErrorCode::disk_full, "the broker's disk is full"};
};

}  // namespace runnel::broker
