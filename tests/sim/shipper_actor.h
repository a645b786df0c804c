#pragma once

#include "tests/sim/atomic_actors.h"

namespace runnel::sim {

/// A file of numbered lines, and the topic that they are shipped to.
struct Shipping {
  const History* topic = nullptr;
  std::uint64_t lines = 0;
  /// A shipper has heard that so many are committed.
  std::uint64_t confirmed = 0;
};

/// Works as `produce --follow` does. Several may run at once.
class ShipperActor final : public Actor {
 public:
  ShipperActor(World& home, Shipping& shipping);

  void write(std::uint64_t more) override { shipping_.lines += more / 4; }
  [[nodiscard]] bool idle() const override {
    return shipping_.confirmed == shipping_.lines && !session_.committing();
  }

 private:
  bool act() override;
  [[nodiscard]] bool expects(const Error& error) const override {
    return error.code() == ErrorCode::conflict;
  }
  void note(const Error& error) override;
  void recall();

  Shipping& shipping_;
  AtomicSession session_;
  std::optional<std::string> bookmark_;
  bool recalling_ = false;
};

/// The topic has the file's first lines, each once.
void audit_shipping(World& world, const Shipping& shipping);

}  // namespace runnel::sim
