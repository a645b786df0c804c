#include "stream/io/ring.h"

#include <runnel/format/segment.h>

#include <mutex>
#include <set>

#include "stream/base/invariant.h"
#include "stream/base/random.h"
#include "stream/base/rare_path.h"

namespace runnel {
namespace {

using Word = std::atomic<std::uint64_t>;

// Processes of other versions share this layout: a change needs a new magic number.
struct RingIndex {
  struct Entry {
    Word segment;
    Word position;
    Word bytes;
    Word start;
  };
  static constexpr std::uint64_t known_magic = 0x31474e49524c4e52;  // "RNLRING1"

  Word magic;
  Word id;
  /// Whatever started over a lap before this may have been written over.
  Word taken;
  Word listed;
  std::array<Entry, 511> entries;
};
static_assert(sizeof(RingIndex) % format::block_bytes == 0 && Word::is_always_lock_free);

RingIndex& index_of(SharedMemory& memory) {
  return *reinterpret_cast<RingIndex*>(memory.writable_bytes().data());
}

const RingIndex& index_of(const MemoryView& ring) {
  return *reinterpret_cast<const RingIndex*>(ring.bytes().data());
}

}  // namespace

std::filesystem::path ring_path(std::filesystem::path segment_path) {
  return segment_path.replace_extension(".ring");
}

std::size_t Ring::memory_for(std::size_t capacity) { return sizeof(RingIndex) + capacity; }

/// The part that any thread may use. A room's start counts from the first byte, over all laps.
class Ring::Space : public std::enable_shared_from_this<Space> {
 public:
  explicit Space(std::shared_ptr<SharedMemory> memory)
      : memory_{std::move(memory)}, lap_{memory_->writable_bytes().subspan(sizeof(RingIndex))} {}

  Room take(std::size_t bytes) {
    const std::lock_guard lock{mutex_};
    const std::size_t left_in_lap = lap_.size() - taken_ % lap_.size();
    const std::uint64_t start = bytes <= left_in_lap ? taken_ : taken_ + left_in_lap;
    if (bytes > lap_.size() ||
        (!in_use_.empty() && start + bytes > *in_use_.begin() + lap_.size())) {
      rare_path<"ring: it has no room for a flush">();
      return {};
    }
    index_of(*memory_).taken = taken_ = start + bytes;
    in_use_.insert(start);
    if (taken_ - *in_use_.begin() > lap_.size())
      throw broken_invariant("no two rooms in use overlap");
    memory_->prepare_up_to(sizeof(RingIndex) + start % lap_.size() + bytes);
    // The kernel may still read a room after its ring has gone.
    return {lap_.subspan(start % lap_.size(), bytes),
            {this, [self = shared_from_this(), start](const void*) {
               const std::lock_guard dropping{self->mutex_};
               self->in_use_.erase(start);
             }}};
  }

  std::optional<std::uint64_t> start_of(const char* room) {
    const std::lock_guard lock{mutex_};
    for (const std::uint64_t start : in_use_) {
      if (&lap_[start % lap_.size()] == room) return start;
    }
    return std::nullopt;
  }

 private:
  const std::shared_ptr<SharedMemory> memory_;
  const std::span<char> lap_;
  std::mutex mutex_;
  std::set<std::uint64_t> in_use_;
  std::uint64_t taken_ = 0;
};

Ring::Ring(std::shared_ptr<SharedMemory> memory)
    : memory_{std::move(memory)}, space_{std::make_shared<Space>(memory_)} {
  index_of(*memory_).magic = RingIndex::known_magic;
  index_of(*memory_).id = random_id();
}

bool Ring::offer_for(const std::filesystem::path& segment_path) {
  std::shared_ptr<Offer>& offer = offers_[segment_path];
  if (!offer) offer = memory_->offer_at(ring_path(segment_path));
  return offer != nullptr;
}

RoomSource Ring::rooms() const {
  return [weak = std::weak_ptr{space_}](std::size_t bytes) {
    const auto space = weak.lock();
    return space ? space->take(bytes) : Room{};
  };
}

bool Ring::list(std::span<const char> bytes, SegmentId segment, FilePosition position) {
  const auto start = space_->start_of(bytes.data());
  if (!start) return false;
  RingIndex& index = index_of(*memory_);
  RingIndex::Entry& entry = index.entries.at(listed_ % index.entries.size());
  entry.segment = raw(segment);
  entry.position = raw(position);
  entry.bytes = bytes.size();
  entry.start = *start;
  index.listed = ++listed_;
  return true;
}

std::uint64_t ring_id(const MemoryView& ring) {
  if (ring.bytes().size() <= sizeof(RingIndex)) return 0;
  return index_of(ring).magic == RingIndex::known_magic ? index_of(ring).id.load() : 0;
}

std::size_t copy_from_ring(const MemoryView& ring, SegmentId segment, FilePosition position,
                           std::span<char> bytes) {
  const RingIndex& index = index_of(ring);
  const std::span<const char> room = ring.bytes().subspan(sizeof(RingIndex));
  const std::uint64_t listed = index.listed;
  for (std::uint64_t age = 1; age <= std::min<std::uint64_t>(listed, index.entries.size()); ++age) {
    const RingIndex::Entry& entry = index.entries.at((listed - age) % index.entries.size());
    const std::uint64_t start = entry.start;
    const auto is_intact = [&] { return index.taken - start <= room.size(); };
    if (!is_intact()) return 0;
    const std::uint64_t skipped = raw(position) - entry.position;
    const std::uint64_t size = std::min(entry.bytes.load(), room.size() - start % room.size());
    if (entry.segment != raw(segment) || skipped >= size) continue;
    const std::size_t count = std::min(bytes.size(), size - skipped);
    std::memcpy(bytes.data(), &room[start % room.size() + skipped], count);
    return is_intact() ? count : 0;
  }
  return 0;
}

}  // namespace runnel
