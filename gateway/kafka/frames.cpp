#include "gateway/kafka/frames.h"

namespace runnel::kafka {

Async<> Frames::fill(std::size_t bytes) {
  while (unread_.size() < bytes) {
    const std::size_t kept = unread_.size();
    if (kept > 0) std::memmove(ahead_.data(), unread_.data(), kept);
    const std::size_t count = co_await transport_.read(std::span(ahead_).subspan(kept));
    if (count == 0) throw HungUp{};
    unread_ = {ahead_.data(), kept + count};
  }
}

Async<Frames::Start> Frames::peek() {
  release();
  co_await fill(size_bytes + sizeof(std::int16_t));
  ByteReader in{unread_};
  co_return Start{in.number<std::uint32_t>(), in.number<std::int16_t>()};
}

Async<std::string_view> Frames::read(const Start& start) {
  unread_.remove_prefix(size_bytes);
  if (start.size <= ahead_.size()) {
    co_await fill(start.size);
    co_return std::exchange(unread_, unread_.substr(start.size)).substr(0, start.size);
  }
  large_ = pool_.take(co_await share_.grow_towards(start.size));
  std::size_t filled = std::exchange(unread_, {}).copy(large_->data(), start.size);
  while (true) {
    co_await fill_large(filled, large_->size() == start.size);
    filled = large_->size();
    if (filled == start.size) co_return std::string_view{large_->data(), start.size};
    const std::size_t room = co_await share_.grow_towards(start.size);
    large_->extend(room - filled);
  }
}

Async<> Frames::fill_large(std::size_t filled, bool is_the_rest) {
  const gateway::Stalls::Watch watch{transport_};
  const std::span<char> frame{large_->data(), large_->size()};
  const std::span<char> beyond{ahead_.data(), is_the_rest ? ahead_.size() : 0};
  while (filled < frame.size()) {
    const std::size_t count = co_await transport_.read(frame.subspan(filled), beyond);
    if (count == 0) throw HungUp{};
    filled += count;
  }
  unread_ = {ahead_.data(), filled - large_->size()};
}

void Frames::release() {
  large_.reset();
  share_.shrink_to(0);
}

Async<> Frames::send(gateway::Transport::Parts parts) {
  const gateway::Transport::Parts rest = transport_.write_at_once(parts);
  if (rest.empty()) co_return;
  const bool is_sent = co_await transport_.write(rest);
  if (!is_sent) throw HungUp{};
}

}  // namespace runnel::kafka
