#include "gateway/kafka/frames.h"

namespace runnel::kafka {

namespace asio = boost::asio;

Async<> Frames::fill(std::size_t bytes) {
  while (unread_.size() < bytes) {
    const std::size_t kept = unread_.size();
    if (kept > 0) std::memmove(ahead_.data(), unread_.data(), kept);
    boost::system::error_code error;
    const std::size_t count =
        co_await transport_.async_read_some(asio::buffer(ahead_) + kept, gateway::noting(error));
    if (error) throw HungUp{};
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
  while (filled < large_->size()) {
    const std::array<asio::mutable_buffer, 2> room{
        asio::buffer(large_->data(), large_->size()) + filled,
        asio::buffer(ahead_, is_the_rest ? ahead_.size() : 0)};
    boost::system::error_code error;
    filled += co_await transport_.async_read_some(room, gateway::noting(error));
    if (error) throw HungUp{};
  }
  unread_ = {ahead_.data(), filled - large_->size()};
}

void Frames::release() {
  large_.reset();
  share_.shrink_to(0);
}

Async<> Frames::send(std::span<const std::string_view> parts) {
  std::vector<asio::const_buffer> buffers;
  buffers.reserve(parts.size());
  for (const std::string_view part : parts) buffers.emplace_back(part.data(), part.size());
  auto rest = std::span{buffers};
  std::optional<gateway::Stalls::Watch> watch;
  for (std::size_t sent = transport_.write_at_once(buffers);;) {
    for (; !rest.empty() && sent >= rest.front().size(); rest = rest.subspan(1))
      sent -= rest.front().size();
    if (rest.empty()) co_return;
    rest.front() += sent;
    if (!watch) watch.emplace(transport_);
    boost::system::error_code error;
    sent = co_await transport_.async_write_some(rest, gateway::noting(error));
    if (error) throw HungUp{};
  }
}

}  // namespace runnel::kafka
