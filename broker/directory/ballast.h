#pragma once

#include "stream/io/disk.h"

namespace runnel::broker {

inline constexpr std::string_view ballast_file = "ballast";

/// Disk space that is kept in order to be given up: on a full disk even a deletion must first be
/// written to the catalog. While it is given up, the broker takes nothing new.
class Ballast {
 public:
  Ballast(Disk& disk, const std::filesystem::path& catalog_directory, std::uint64_t bytes)
      : disk_{disk}, path_{catalog_directory / ballast_file}, bytes_{bytes} {}

  [[nodiscard]] const MaybeError& shortage() const { return shortage_; }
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
  MaybeError shortage_ = Error{ErrorCode::disk_full, "the broker's disk is full"};
};

}  // namespace runnel::broker
