#pragma once

#include <filesystem>
#include <memory>
#include <span>

// The seam for memory that one process writes and others on its host read. It has a fixed size, and
// goes with the last process that has it.
namespace runnel {

class MemoryView {
 public:
  virtual ~MemoryView() = default;
  /// They start on a block boundary, and may change at any time.
  [[nodiscard]] virtual std::span<const char> bytes() const = 0;
};

/// A name in the file system at which a view can be had. It goes when this is dropped.
class Offer {
 public:
  virtual ~Offer() = default;
  /// False once anyone has unlinked the name.
  [[nodiscard]] virtual bool stands() const = 0;
};

class SharedMemory : public MemoryView {
 public:
  virtual std::span<char> writable_bytes() = 0;
  /// A hint that the bytes before `end` will be much used. One thread at a time.
  virtual void prepare_up_to(std::size_t /*end*/) {}
  /// Whoever may read the files beside `path` can get a view there. Null if that cannot be done.
  virtual std::shared_ptr<Offer> offer_at(const std::filesystem::path& path) = 0;
};

}  // namespace runnel
