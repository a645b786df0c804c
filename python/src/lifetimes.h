#pragma once

#include "python/src/blocking.h"

// What ends objects besides their own close(): their broker's, a fork, and the interpreter's exit.
// All of it needs the GIL.
namespace runnel::python {

struct UsedAfterFork {};

class Tracked {
 public:
  Tracked();
  Tracked(const Tracked&) = delete;
  Tracked& operator=(const Tracked&) = delete;
  virtual ~Tracked();

  /// If it throws, the object stays open for another try.
  virtual void close(std::chrono::nanoseconds timeout) = 0;
  /// Lets go of the object, whose destructor closes it and can only log a failure.
  virtual void drop_quietly() = 0;
  [[nodiscard]] virtual const void* broker() const = 0;

 protected:
  [[nodiscard]] bool is_parents() const;
  void destroy(std::shared_ptr<void> object) const noexcept;
  [[noreturn]] static void throw_closed();

 private:
  friend void track(const std::shared_ptr<Tracked>& object);
  std::uint64_t serial_;
  unsigned forks_before_;
};

void track(const std::shared_ptr<Tracked>& object);
void close_users_of(const void* broker);
void watch_forks_and_exit(nb::module_& module);

}  // namespace runnel::python
