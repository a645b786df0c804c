#pragma once

#include <runnel/format/ids.h>

#include <deque>
#include <string>
#include <vector>

namespace runnel::broker {

/// The latest offset of each key in each partition. It keeps the keys themselves, so that no two
/// are ever taken for one.
class KeyMap {
 public:
  /// Offsets must ascend within a partition.
  void put(std::uint32_t partition, std::string_view key, Offset offset);
  /// Whether a later record has this key.
  [[nodiscard]] bool is_superseded(std::uint32_t partition, std::string_view key,
                                   Offset offset) const;
  enum class Part : std::uint8_t { slot, entry };
  /// Starts to load a part into the processor's cache. An entry is found through its slot, so
  /// prefetch the slot some time before the entry.
  void prefetch(Part part, std::uint32_t partition, std::string_view key) const;
  /// The most memory that the map takes until its next growth has ended.
  [[nodiscard]] std::size_t bytes() const {
    return entry_bytes_ + 3 * slots_.size() * sizeof(Slot);
  }

 private:
  /// The key's bytes follow this in memory.
  struct Entry {
    Offset offset = 0;
    std::uint32_t partition = 0;
    std::uint32_t key_bytes = 0;
  };
  struct Slot {
    std::size_t hash = 0;
    char* entry = nullptr;
  };

  static std::size_t hash_of(std::uint32_t partition, std::string_view key);
  /// The slot of that key, or the free one where it would go.
  [[nodiscard]] std::size_t find(std::size_t hash, std::uint32_t partition,
                                 std::string_view key) const;
  char* allocate(std::size_t bytes);
  void grow();

  std::vector<Slot> slots_ = std::vector<Slot>(8);
  std::size_t count_ = 0;
  std::deque<std::string> blocks_;
  std::size_t entry_bytes_ = 0;
};

}  // namespace runnel::broker
