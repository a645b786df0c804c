#include "stream/buffer.h"

#include <algorithm>

namespace runnel {

void Buffer::grow(std::size_t needed) {
  const std::size_t capacity = std::max(needed, capacity_ + capacity_ / 2);
  auto* grown = static_cast<char*>(std::realloc(data_.get(), capacity));
  if (grown == nullptr) throw std::bad_alloc{};
  std::ignore = data_.release();
  data_.reset(grown);
  capacity_ = capacity;
}

std::shared_ptr<Buffer> BufferPool::take() {
  std::unique_ptr<Buffer> buffer;
  if (const std::lock_guard lock{mutex_}; !idle_.empty()) {
    buffer = std::move(idle_.back());
    idle_.pop_back();
    idle_bytes_ -= buffer->capacity();
  } else {
    buffer = std::make_unique<Buffer>();
  }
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
