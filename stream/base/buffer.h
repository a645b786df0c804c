#pragma once

#include <cstdlib>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

namespace runnel {

/// Memory that stays as it is for as long as `keeper` is held.
struct Room {
  std::span<char> bytes;
  std::shared_ptr<const void> keeper;
};

/// Growable bytes that, unlike a vector's, are not zeroed first.
class Buffer {
 public:
  Buffer() = default;
  /// It lies in `room` until it outgrows that.
  explicit Buffer(Room room)
      : lender_{std::move(room.keeper)}, data_{room.bytes.data()}, capacity_{room.bytes.size()} {}

  /// Adds `bytes` unset bytes and returns their start. Earlier pointers may be invalid afterwards.
  char* extend(std::size_t bytes) {
    if (capacity_ - size_ < bytes) grow(size_ + bytes);
    size_ += bytes;
    return data() + size_ - bytes;
  }
  void truncate(std::size_t size) { size_ = size; }

  [[nodiscard]] char* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t capacity() const { return capacity_; }
  [[nodiscard]] std::span<char> span() const { return {data(), size_}; }
  [[nodiscard]] bool is_borrowed() const { return lender_ != nullptr; }

 private:
  struct Free {
    void operator()(char* memory) const { std::free(memory); }
  };
  void grow(std::size_t needed);

  std::unique_ptr<char, Free> own_;
  std::shared_ptr<const void> lender_;
  char* data_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

/// Recycles buffers, since a write into fresh pages costs several times one into used pages.
class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  explicit BufferPool(std::size_t max_idle_bytes) : max_idle_bytes_{max_idle_bytes} {}

  /// A buffer of `size` unset bytes, which comes back when its last owner lets go, on any thread.
  /// `expected` is the size that it may grow to.
  std::shared_ptr<Buffer> take(std::size_t size, std::size_t expected = 0);

 private:
  void give_back(std::unique_ptr<Buffer> buffer);

  std::mutex mutex_;
  std::vector<std::unique_ptr<Buffer>> idle_;
  std::size_t idle_bytes_ = 0;
  std::size_t max_idle_bytes_;
};

}  // namespace runnel
