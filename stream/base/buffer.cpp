#include "stream/base/buffer.h"

#include <algorithm>
#include <cstring>

namespace runnel {

namespace {

constexpr std::size_t small_bytes = 4096;

}  // namespace

void Buffer::grow(std::size_t needed) {
  const std::size_t capacity = std::max(needed, capacity_ + capacity_ / 2);
  // Direct reads need large buffers to start on a block. posix_memalign() would fragment the heap.
  const std::size_t slack = capacity >= 16 * small_bytes ? small_bytes : 0;
  const std::ptrdiff_t old_start = lender_ ? 0 : data_ - own_.get();
  auto* const grown = static_cast<char*>(std::realloc(own_.get(), capacity + slack));
  if (grown == nullptr) throw std::bad_alloc{};
  std::ignore = own_.release();
  own_.reset(grown);
  char* const start = grown + (slack == 0 ? 0 : -reinterpret_cast<std::uintptr_t>(grown) % slack);
  if (const char* const old = lender_ ? data_ : grown + old_start; old != start)
    std::memmove(start, old, size_);
  lender_.reset();
  data_ = start;
  capacity_ = capacity;
}

std::shared_ptr<Buffer> BufferPool::take(std::size_t size, std::size_t expected) {
  std::unique_ptr<Buffer> buffer;
  {
    const std::lock_guard lock{mutex_};
    // A small use of a large buffer would hold memory that no budget counts.
    const std::size_t most = 2 * std::max(size, expected) + small_bytes;
    const auto fit = std::find_if(idle_.rbegin(), idle_.rend(),
                                  [&](const auto& idle) { return idle->capacity() <= most; });
    if (fit != idle_.rend()) {
      buffer = std::move(*fit);
      idle_.erase(std::next(fit).base());
      idle_bytes_ -= buffer->capacity();
    }
  }
  if (!buffer) buffer = std::make_unique<Buffer>();
  buffer->extend(size);
  return {buffer.release(), [weak = weak_from_this()](Buffer* released) {
            std::unique_ptr<Buffer> owned{released};
            if (const auto pool = weak.lock()) pool->give_back(std::move(owned));
          }};
}

void BufferPool::give_back(std::unique_ptr<Buffer> buffer) {
  const std::lock_guard lock{mutex_};
  if (idle_bytes_ + buffer->capacity() > max_idle_bytes_) return;
  buffer->truncate(0);
  idle_bytes_ += buffer->capacity();
  idle_.push_back(std::move(buffer));
}

}  // namespace runnel
