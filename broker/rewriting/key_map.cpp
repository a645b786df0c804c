#include "broker/rewriting/key_map.h"

#include <runnel/format/record.h>
#include <runnel/units.h>

#include <utility>

namespace runnel::broker {
namespace {

constexpr std::size_t least_block_bytes = 256_KiB;

}  // namespace

std::size_t KeyMap::hash_of(std::uint32_t partition, std::string_view key) {
  constexpr std::size_t odd_multiplier = 0x9e3779b97f4a7c15;
  return std::hash<std::string_view>{}(key) + partition * odd_multiplier;
}

std::size_t KeyMap::find(std::size_t hash, std::uint32_t partition, std::string_view key) const {
  const std::size_t mask = slots_.size() - 1;
  for (std::size_t index = hash & mask;; index = (index + 1) & mask) {
    const Slot& slot = slots_[index];
    if (slot.entry == nullptr) return index;
    if (slot.hash != hash) continue;
    const auto entry = format::load<Entry>(slot.entry);
    if (entry.partition == partition &&
        key == std::string_view{slot.entry + sizeof entry, entry.key_bytes})
      return index;
  }
}

void KeyMap::put(std::uint32_t partition, std::string_view key, Offset offset) {
  const std::size_t hash = hash_of(partition, key);
  Slot& slot = slots_[find(hash, partition, key)];
  if (slot.entry == nullptr) {
    slot = {hash, allocate(sizeof(Entry) + key.size())};
    format::store_text(slot.entry + sizeof(Entry), key);
    ++count_;
  }
  format::store(slot.entry, Entry{offset, partition, static_cast<std::uint32_t>(key.size())});
  if (count_ > slots_.size() - slots_.size() / 4) grow();
}

bool KeyMap::is_superseded(std::uint32_t partition, std::string_view key, Offset offset) const {
  const Slot& slot = slots_[find(hash_of(partition, key), partition, key)];
  return slot.entry != nullptr && format::load<Entry>(slot.entry).offset > offset;
}

void KeyMap::prefetch(Part part, std::uint32_t partition, std::string_view key) const {
  const std::size_t hash = hash_of(partition, key);
  const std::size_t mask = slots_.size() - 1;
  std::size_t index = hash & mask;
  if (part == Part::slot) return __builtin_prefetch(&slots_[index]);
  while (slots_[index].entry != nullptr && slots_[index].hash != hash) index = (index + 1) & mask;
  __builtin_prefetch(slots_[index].entry);
}

char* KeyMap::allocate(std::size_t bytes) {
  if (blocks_.empty() || blocks_.back().capacity() - blocks_.back().size() < bytes)
    blocks_.emplace_back().reserve(std::max(bytes, least_block_bytes));
  std::string& block = blocks_.back();
  block.resize(block.size() + bytes);
  entry_bytes_ += bytes;
  return &block[block.size() - bytes];
}

void KeyMap::grow() {
  const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(2 * slots_.size()));
  const std::size_t mask = slots_.size() - 1;
  for (const Slot& slot : old) {
    if (slot.entry == nullptr) continue;
    std::size_t index = slot.hash & mask;
    while (slots_[index].entry != nullptr) index = (index + 1) & mask;
    slots_[index] = slot;
  }
}

}  // namespace runnel::broker
