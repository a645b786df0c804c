#pragma once

#include "tests/sim/world.h"

namespace runnel::sim {

/// Changes users under their clients. The relayed actors run as one user, which loses and regains
/// its right to write, gets new tokens and is slowed down. A guest reads while it may, and must be
/// told of nothing that is committed after it has lost that right.
class UserKeeper {
 public:
  /// Needs a broker that works.
  explicit UserKeeper(World& world);

  void do_something();
  /// On a healed machine: gives the actors their right back, and checks what the guest can see.
  void settle();

 private:
  struct Guest;
  enum class Holds : std::uint8_t { no, perhaps, yes };

  template <class Request>
  bool ask(Request request);
  void set_guests_right(bool granted);
  void let_guest_follow(const History& topic);
  void check_guest();

  World& world_;
  const std::string guests_pattern_ = one_of({"a/*", "+/1", "*"});
  Holds guest_holds_ = Holds::no;
  std::shared_ptr<Guest> guest_;
  std::uint64_t rotations_ = 0;
};

}  // namespace runnel::sim
