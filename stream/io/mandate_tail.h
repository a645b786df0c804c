#pragma once

#include <runnel/format/batch.h>

#include "stream/base/futex.h"
#include "stream/io/shared_memory.h"

// The latest batches that a writer has committed under its mandate, with their offsets, in memory
// that readers on its host watch. It is only a short cut: the broker announces each of them too.
namespace runnel {

inline constexpr std::size_t mandate_tail_bytes = std::size_t{65} * 4096;

/// Where a writer offers its tail. The mandate lasts for as long as this name does.
std::filesystem::path mandate_path(const std::filesystem::path& data_directory, const Uuid& topic,
                                   WriterId writer);

/// Adds a batch, unless it is too large, and wakes the readers.
void publish_to_tail(SharedMemory& tail, Offset first_offset, std::span<const char> batch);

class TailReader {
 public:
  struct Entry {
    Offset first_offset = 0;
    /// Its checksum holds. That of the records is not checked yet.
    format::BatchHeader header;
    std::shared_ptr<const std::string> batch;
  };

  /// Null if the memory is no tail.
  static std::shared_ptr<TailReader> of(std::shared_ptr<const MemoryView> view);

  /// The oldest sound entry that is not passed yet, or null.
  const Entry* peek();
  void pass();
  /// Changes with the first batch that the last peek() could not have seen.
  [[nodiscard]] WatchedFutex watch() const;

 private:
  explicit TailReader(std::shared_ptr<const MemoryView> view) : view_{std::move(view)} {}
  [[nodiscard]] std::optional<Entry> load(std::uint32_t number) const;

  std::shared_ptr<const MemoryView> view_;
  std::uint32_t published_ = 0;
  std::uint32_t next_ = 0;
  std::optional<Entry> peeked_;
};

}  // namespace runnel
