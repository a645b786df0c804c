#pragma once

#include "producer/engine/writer_identity.h"
#include "tests/sim/world.h"

namespace runnel::sim {

/// A topic's directory can go before its writer hears of the deletion.
inline bool comes_of_deletion(const Error& error) {
  return error.code() == ErrorCode::topic_deleted || error.code() == ErrorCode::io_error;
}

/// An application, which drives the library's real engines through the calls that do not block.
class Actor : public ClientProcess {
 public:
  explicit Actor(World& home);
  Actor(World& home, AsAdministrator);
  Actor(World& home, BesideBroker place);
  /// It lives through the machine's power losses.
  struct OnAnotherHost {};
  Actor(World& home, OnAnotherHost);

  [[nodiscard]] bool alive() const { return life->alive; }
  /// Gives it more records to write, if it writes any.
  virtual void write(std::uint64_t /*more*/) {}
  /// Lets it do something out of the ordinary, such as to seek or to close.
  virtual void surprise() {}
  /// Whether it has nothing left to do.
  [[nodiscard]] virtual bool idle() const { return true; }

  /// The errors that it has been given.
  std::vector<Error> errors;

 protected:
  /// Does a little work. Returns whether there may be more right away.
  virtual bool act() = 0;
  /// Whether the error needs no fault to explain it.
  [[nodiscard]] virtual bool expects(const Error& /*error*/) const { return false; }
  /// Checks that something explains the error. It ends the actor if there is no going on after it.
  virtual void note(const Error& error);
  /// The same from a callback, which must not throw, and it always ends the actor.
  void exit(const Error& error);
  void exit() { world.machine.kill(*life); }
  void register_writer(const KnownTopic& topic,
                       const std::function<void(const producer::WriterIdentity&)>& then,
                       const WriterOptions& options = {});

  World& world;

 private:
  void turn();
};

}  // namespace runnel::sim
