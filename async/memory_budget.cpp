#include "async/memory_budget.h"

#include "stream/base/rare_path.h"

namespace runnel::async {
namespace {

// Most requests get all of their room in one step, unless memory is tight.
constexpr std::size_t usual_first_step = 2_MiB;
constexpr std::size_t least_first_step = 16_KiB;

Error shortage() {
  return {ErrorCode::broker_unavailable, "too many large requests are under way"};
}

}  // namespace

MemoryBudget::MemoryBudget(std::size_t total_bytes)
    : sending_{total_bytes},
      small_{total_bytes / 16 * 15},
      medium_{total_bytes / 16 * 14},
      large_{total_bytes / 16 * 12} {}

MemoryBudget::Line& MemoryBudget::line_for(std::size_t bytes, Use use) {
  if (use == Use::sending) return sending_;
  if (bytes <= 256_KiB) return small_;
  return bytes <= 4_MiB ? medium_ : large_;
}

MemoryBudget::Share& MemoryBudget::Share::operator=(Share&& other) noexcept {
  shrink_to(0);
  budget_ = other.budget_;
  bytes_ = std::exchange(other.bytes_, 0);
  is_overdrawn_ = std::exchange(other.is_overdrawn_, false);
  return *this;
}

void MemoryBudget::Share::shrink_to(std::size_t bytes) noexcept {
  if (bytes == 0 && std::exchange(is_overdrawn_, false)) {
    budget_->has_overdraft_ = false;
    budget_->growing_.notify_all();
  }
  if (bytes >= bytes_) return;
  budget_->used_ -= std::exchange(bytes_, bytes) - bytes;
  budget_->grant_waiting();
}

void MemoryBudget::Share::grow_to(std::size_t bytes) {
  if (bytes <= bytes_) return;
  if (budget_->used_ + bytes - bytes_ > budget_->small_.ceiling) throw shortage();
  budget_->used_ += bytes - std::exchange(bytes_, bytes);
}

Async<std::size_t> MemoryBudget::Share::grow_towards(std::size_t whole) {
  MemoryBudget& budget = *budget_;
  const EventLoop& loop = co_await this_loop();
  const Instant deadline = loop.now() + longest_wait;
  while (true) {
    const std::size_t first_step = budget.is_tight() ? least_first_step : usual_first_step;
    const std::size_t room = std::min(whole, std::max(2 * bytes_, first_step));
    if (budget.used_ + room - bytes_ <= budget.line_for(whole, Use::reading).ceiling) {
      budget.used_ += room - std::exchange(bytes_, room);
      co_return room;
    }
    if (!std::exchange(budget.has_overdraft_, true)) {
      shrink_to(0);
      is_overdrawn_ = true;
      co_return whole;
    }
    if (loop.now() >= deadline) throw shortage();
    rare_path<"gateway: an arriving request waits for memory">();
    Waiter waiter;
    co_await budget.growing_.wait(waiter, deadline);
  }
}

bool MemoryBudget::is_short() const {
  return used_ > large_.ceiling / 8 * 7 || !large_.requests.empty() || !growing_.empty();
}

Async<MemoryBudget::Share> MemoryBudget::reserve(std::size_t bytes, Use use) {
  Line& line = line_for(bytes, use);
  Share share{*this};
  if (bytes == 0 || (line.requests.empty() && used_ + bytes <= line.ceiling)) {
    used_ += share.bytes_ = bytes;
    co_return share;
  }
  rare_path<"gateway: a read waits for memory">();
  Request request;
  request.bytes = bytes;
  request.share = &share;
  line.requests.push_back(request);
  co_await request.waiter.sleep_for(longest_wait);
  if (share.bytes_ > 0) co_return share;
  request.unlink();
  grant_waiting();
  throw shortage();
}

void MemoryBudget::grant_waiting() noexcept {
  for (Line* line : {&sending_, &small_, &medium_, &large_}) {
    auto& [ceiling, requests] = *line;
    for (; !requests.empty() && used_ + requests.front().bytes <= ceiling; requests.pop_front()) {
      used_ += requests.front().share->bytes_ = requests.front().bytes;
      requests.front().waiter.wake();
    }
  }
  growing_.notify_all();
}

}  // namespace runnel::async
