#include "stream/io/ring.h"

#include <runnel/format/segment.h>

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

Ring::Ring(std::shared_ptr<SharedMemory> memory) : memory_{std::move(memory)} {
  index_of(*memory_).magic = RingIndex::known_magic;
  index_of(*memory_).id = random_id();
}

bool Ring::offer_for(const std::filesystem::path& segment_path) {
  std::shared_ptr<Offer>& offer = offers_[segment_path];
  if (!offer) offer = memory_->offer_at(ring_path(segment_path));
  return offer != nullptr;
}

std::shared_ptr<Ring::Slot> Ring::take_slot(std::size_t bytes) {
  const std::span<char> room = memory_->writable_bytes().subspan(sizeof(RingIndex));
  const std::size_t left_in_lap = room.size() - taken_ % room.size();
  const std::uint64_t start = bytes <= left_in_lap ? taken_ : taken_ + left_in_lap;
  const std::lock_guard lock{in_use_->mutex};
  std::set<std::uint64_t>& starts = in_use_->starts;
  if (bytes > room.size() || (!starts.empty() && start + bytes > *starts.begin() + room.size())) {
    rare_path<"ring: it has no room for a flush">();
    return nullptr;
  }
  index_of(*memory_).taken = taken_ = start + bytes;
  starts.insert(start);
  // The kernel may still read a slot after its ring has gone.
  return {new Slot{room.subspan(start % room.size(), bytes), start},
          [memory = memory_, in_use = in_use_](const Slot* dropped) {
            const std::unique_ptr<const Slot> slot{dropped};
            const std::lock_guard dropping{in_use->mutex};
            in_use->starts.erase(slot->start);
          }};
}

void Ring::list(const Slot& slot, SegmentId segment, FilePosition position) {
  RingIndex& index = index_of(*memory_);
  RingIndex::Entry& entry = index.entries.at(listed_ % index.entries.size());
  entry.segment = raw(segment);
  entry.position = raw(position);
  entry.bytes = slot.bytes.size();
  entry.start = slot.start;
  index.listed = ++listed_;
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
