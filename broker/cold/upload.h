#pragma once

#include "broker/common/config.h"
#include "broker/common/model.h"
#include "broker/common/object_marks.h"

namespace runnel::broker {

/// Copies a segment into its object, and reads that back. A hash of what was sent would not notice
/// a file that was read wrongly, nor a store that ignores the hash. Its calls block and throw, and
/// need nothing of the broker, so other threads make them, one at a time.
class Upload {
 public:
  Upload(const Config& config, Disk& disk, const ColdObject& object);

  void send_part();
  [[nodiscard]] bool is_sent() const { return is_sent_; }
  /// Throws unless the object has each batch of these flushes, whole.
  void check(std::span<const StoredFlush> flushes);
  /// Throws unless the object has every byte as it was sent. A salvage also needs the bytes outside
  /// the batches.
  void check_the_rest();

 private:
  std::shared_ptr<File> open();
  std::string_view read_part();
  std::size_t read_back(FilePosition position, std::span<char> block);

  ColdStore& cold_;
  Disk& disk_;
  const ObjectMarks marks_;
  const std::filesystem::path path_;
  const bool is_shared_;
  const ColdObject object_;
  const std::uint64_t part_bytes_;
  std::shared_ptr<File> file_;
  Buffer part_;
  std::shared_ptr<ReadableFile> copy_;
  std::string upload_;
  std::vector<std::string> tags_;
  bool is_sent_ = false;
  std::uint32_t sent_checksum_ = 0;
  std::uint32_t read_back_checksum_ = 0;
  std::uint64_t read_back_bytes_ = 0;
};

}  // namespace runnel::broker
