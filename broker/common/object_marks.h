#pragma once

#include "broker/common/cold_store.h"

namespace runnel::broker {

inline constexpr std::string_view object_marks_folder = "cold-objects";

/// An empty file in the data directory for each of the store's objects. With these a salvage, which
/// has no catalog, tells them from other stores' objects. The calls block and throw.
class ObjectMarks {
 public:
  ObjectMarks(Disk& disk, const std::filesystem::path& data_directory)
      : disk_{disk}, folder_{data_directory / object_marks_folder} {}

  /// Makes the folder, and the marks that it lacks, durably.
  void add_all(std::span<const ColdObject> objects) const;
  /// Durably. It succeeds if the mark is there.
  void add(const ColdObject& object) const;
  void remove(const ColdObject& object) const;
  /// The ids of the marked objects.
  [[nodiscard]] std::set<std::uint64_t> list() const;

 private:
  Disk& disk_;
  std::filesystem::path folder_;
};

}  // namespace runnel::broker
