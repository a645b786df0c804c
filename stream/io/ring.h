#pragma once

#include <runnel/format/ids.h>

#include <map>

#include "stream/io/disk.h"
#include "stream/io/shared_memory.h"

// The memory tier: a copy of a writer's latest large flushes, which readers on its host take in
// place of the file's. It is only a cache. Readers check what they get, so it needs no lock.
namespace runnel {

/// Where the ring of a segment's writer is offered.
std::filesystem::path ring_path(std::filesystem::path segment_path);

class Ring {
 public:
  /// The memory that a ring of `capacity` needs.
  static std::size_t memory_for(std::size_t capacity);
  explicit Ring(std::shared_ptr<SharedMemory> memory);

  /// Lets the readers of a segment find the ring. Returns whether they can.
  bool offer_for(const std::filesystem::path& segment_path);
  void withdraw_for(const std::filesystem::path& segment_path) { offers_.erase(segment_path); }
  /// A room is not given out again until it is dropped. There is none while others are in the way.
  [[nodiscard]] RoomSource rooms() const;
  /// Tells readers which bytes of a segment these are. Returns false unless a room starts with
  /// them.
  bool list(std::span<const char> bytes, SegmentId segment, FilePosition position);

 private:
  class Space;

  std::shared_ptr<SharedMemory> memory_;
  std::shared_ptr<Space> space_;
  std::map<std::filesystem::path, std::shared_ptr<Offer>> offers_;
  std::uint64_t listed_ = 0;
};

/// Tells one ring from another. 0 for memory that is no ring.
std::uint64_t ring_id(const MemoryView& ring);
/// Fills the start of `bytes` with what the ring has of a segment from `position` on, and returns
/// how much that is. It trusts nothing in the ring.
std::size_t copy_from_ring(const MemoryView& ring, SegmentId segment, FilePosition position,
                           std::span<char> bytes);

}  // namespace runnel
