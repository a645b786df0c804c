#pragma once

#include <filesystem>

#include "broker/common/witness.h"

namespace runnel::broker {

/// A store's Witness, in /dev/shm. Without room there it lasts only as long as this process, and
/// the next broker then has to assume that commits were lost.
class WitnessFile {
 public:
  /// The caller must have locked the store.
  explicit WitnessFile(const std::filesystem::path& catalog_directory);
  WitnessFile(const WitnessFile&) = delete;
  WitnessFile& operator=(const WitnessFile&) = delete;
  ~WitnessFile();

  Witness& witness() { return *witness_; }
  /// Call it after a clean stop, when no commit can be lost any more.
  void remove() const;

 private:
  std::string name_;
  Witness own_;
  Witness* witness_ = &own_;
};

}  // namespace runnel::broker
