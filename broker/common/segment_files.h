#pragma once

#include <list>

#include "broker/common/cold_store.h"

namespace runnel::broker {

/// An object as a file. It fetches a block at a time, and keeps the last.
class ObjectFile final : public ReadableFile {
 public:
  using Fetch = std::function<std::size_t(FilePosition, std::span<char>)>;
  ObjectFile(Fetch fetch, std::size_t block_bytes)
      : fetch_{std::move(fetch)}, block_bytes_{block_bytes} {}

  std::string read_now(FilePosition position, std::size_t bytes) override;
  void forget_cache_now(FilePosition /*position*/, std::uint64_t /*bytes*/) override {
    index_.reset();
  }

 private:
  Fetch fetch_;
  std::size_t block_bytes_;
  std::optional<std::uint64_t> index_;
  std::string block_;
};

/// Opens segments for blocking reads, in whichever tier they are. One thread at a time.
class SegmentFiles {
 public:
  /// Gives null for a segment that has no object.
  using OpenObject = std::function<std::shared_ptr<ReadableFile>(SegmentId)>;
  SegmentFiles(Disk& disk, std::filesystem::path data_directory, OpenObject open_object = {})
      : disk_{disk}, root_{std::move(data_directory)}, open_object_{std::move(open_object)} {}

  /// Null if the segment is in neither tier.
  std::shared_ptr<ReadableFile> open(const Uuid& topic, SegmentId segment);
  [[nodiscard]] std::filesystem::path path_of(const Uuid& topic, SegmentId segment) const;

 private:
  Disk& disk_;
  std::filesystem::path root_;
  OpenObject open_object_;
  /// The objects that were used last, latest first. One would not do, since the flushes of several
  /// writers alternate.
  std::list<std::pair<SegmentId, std::shared_ptr<ReadableFile>>> objects_;
};

std::shared_ptr<ReadableFile> open_object(ColdStore& cold, const ColdObject& object,
                                          std::size_t block_bytes);
/// Opens the objects that are in the index of `cold`, which may be null.
SegmentFiles::OpenObject objects_in(ColdStore* cold, std::size_t block_bytes);

}  // namespace runnel::broker
