#pragma once

#include <list>

#include "format/wire.h"
#include "stream/io/event_loop.h"

namespace runnel::broker {

/// Shares the relay's memory among its connections, in the order in which they ask. Half of it is
/// kept for connections that hold none, so that a few slow ones cannot take it all.
class RelayRoom : public std::enable_shared_from_this<RelayRoom> {
 public:
  /// What one connection holds.
  struct Account {
    std::size_t bytes = 0;
  };
  /// The room comes back when the last copy goes, which must be on the loop's thread.
  using Allotment = std::shared_ptr<const void>;
  using Granted = std::function<void(Allotment)>;

  RelayRoom(EventLoop& loop, std::size_t capacity) : loop_{loop}, capacity_{capacity} {}

  /// Returns the allotment, or null if `granted` will get it later.
  Allotment take(const std::shared_ptr<Account>& account, std::size_t bytes, Granted granted) {
    if (waiting_.empty() && fits(*account, bytes)) return lend(account, bytes);
    waiting_.push_back({account, bytes, std::move(granted)});
    serve_soon();
    return nullptr;
  }

 private:
  struct Wish {
    std::shared_ptr<Account> account;
    std::size_t bytes = 0;
    Granted granted;
  };

  [[nodiscard]] bool fits(const Account& account, std::size_t bytes) const {
    if (account.bytes == 0) return lent_ + bytes <= capacity_;
    return account.bytes + bytes <= wire::relay_window_bytes && lent_ + bytes <= capacity_ / 2;
  }

  Allotment lend(const std::shared_ptr<Account>& account, std::size_t bytes) {
    account->bytes += bytes;
    lent_ += bytes;
    return {account.get(), [weak = weak_from_this(), account, bytes](const void*) {
              const auto room = weak.lock();
              if (!room) return;
              account->bytes -= bytes;
              room->lent_ -= bytes;
              room->serve_soon();
            }};
  }

  void serve_soon() {
    if (!waiting_.empty() && !std::exchange(serving_soon_, true)) loop_.post([this] { serve(); });
  }

  void serve() {
    serving_soon_ = false;
    std::vector<std::pair<Granted, Allotment>> served;
    for (auto wish = waiting_.begin(); wish != waiting_.end();) {
      if (fits(*wish->account, wish->bytes)) {
        served.emplace_back(std::move(wish->granted), lend(wish->account, wish->bytes));
        wish = waiting_.erase(wish);
      } else if (wish->account->bytes == 0) {
        // Smaller wishes that passed this one could keep it waiting for ever.
        break;
      } else {
        ++wish;
      }
    }
    for (auto& [granted, allotment] : served) granted(std::move(allotment));
  }

  EventLoop& loop_;
  std::size_t capacity_;
  std::size_t lent_ = 0;
  std::list<Wish> waiting_;
  bool serving_soon_ = false;
};

}  // namespace runnel::broker
