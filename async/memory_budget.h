#pragma once

#include <runnel/units.h>

#include "async/waiting.h"

namespace runnel::async {

/// A bound on the memory that all requests hold together. Whoever needs more than is left waits.
class MemoryBudget {
 public:
  static constexpr std::chrono::seconds longest_wait{30};

  /// Reads may take only a part of the total, so that there is always memory left to send what was
  /// read.
  enum class Use : std::uint8_t { reading, sending };

  /// A part of the budget, which is given back when the share is destroyed.
  class Share {
   public:
    Share() = default;
    explicit Share(MemoryBudget& budget) : budget_{&budget} {}
    Share(Share&& other) noexcept
        : budget_{other.budget_},
          bytes_{std::exchange(other.bytes_, 0)},
          is_overdrawn_{std::exchange(other.is_overdrawn_, false)} {}
    Share& operator=(Share&& other) noexcept;
    ~Share() { shrink_to(0); }

    void shrink_to(std::size_t bytes) noexcept;
    /// Grows the share without waiting. Throws broker_unavailable if there is too little left.
    void grow_to(std::size_t bytes);
    /// Grows the share by one step for a request that is arriving and has announced `whole` bytes.
    /// Returns the size of the share, which the caller fills before it calls again, so a request
    /// that stalls holds little more than it has sent. Throws broker_unavailable after the longest
    /// wait.
    Async<std::size_t> grow_towards(std::size_t whole);

   private:
    friend class MemoryBudget;
    MemoryBudget* budget_ = nullptr;
    std::size_t bytes_ = 0;
    bool is_overdrawn_ = false;
  };

  explicit MemoryBudget(std::size_t total_bytes);

  /// Whether over half is in use. The holder of a share should then let go of it before it waits
  /// for more.
  [[nodiscard]] bool is_tight() const { return used_ > sending_.ceiling / 2; }

  /// Whether anyone waits for memory, or is about to.
  [[nodiscard]] bool is_short() const;
  /// How much one answer should take. It falls with what is left, so that answers which nobody
  /// reads leave room for the next.
  [[nodiscard]] std::size_t fair_share() const {
    return (large_.ceiling - std::min(used_, large_.ceiling)) / 8;
  }

  /// Throws broker_unavailable after the longest wait.
  Async<Share> reserve(std::size_t bytes, Use use);

 private:
  struct Request : Link {
    std::size_t bytes = 0;
    Share* share = nullptr;
    Waiter waiter;
  };
  struct Line {
    /// A request in this line is granted only if the use stays under this.
    std::size_t ceiling;
    LinkedList<Request> requests{};
  };

  Line& line_for(std::size_t bytes, Use use);
  void grant_waiting() noexcept;

  std::size_t used_ = 0;
  Line sending_;
  /// Each size of request has a line and some room of its own, so that large requests never hold up
  /// small ones.
  Line small_;
  Line medium_;
  Line large_;
  /// Requests that have partly arrived could all wait for each other's memory for ever. To prevent
  /// that, one of them at a time may go on outside the budget.
  bool has_overdraft_ = false;
  WaitList growing_;
};

}  // namespace runnel::async
