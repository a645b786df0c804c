#pragma once

#include <runnel/error.h>

#include <atomic>

#include "python/src/blocking.h"

namespace runnel::python {

/// Grows in the child at each fork.
inline std::atomic<unsigned> forks = 0;
struct UsedAfterFork {};

/// A C++ object that a Python object owns. The GIL guards the handle.
template <class T>
class Handle {
  struct Shared {
    Shared(std::shared_ptr<void> kept, T made) : keeps{std::move(kept)}, object{std::move(made)} {}
    std::shared_ptr<void> keeps;
    T object;
    std::atomic<bool> busy = false;
    std::atomic<int> waiting = 0;
  };

 public:
  /// Lets one call at a time use the object. Any thread may end it.
  class Turn {
   public:
    explicit Turn(std::shared_ptr<Shared> shared) : shared_{std::move(shared)} {}
    Turn(Turn&&) noexcept = default;
    ~Turn() {
      if (shared_) shared_->busy.store(false, std::memory_order_release);
    }
    T& operator*() const { return shared_->object; }
    T* operator->() const { return &shared_->object; }

   private:
    std::shared_ptr<Shared> shared_;
  };

  explicit Handle(T object, std::shared_ptr<void> keeps = nullptr)
      : shared_{std::make_shared<Shared>(std::move(keeps), std::move(object))} {}
  Handle(Handle&&) noexcept = default;
  ~Handle() {
    if (!shared_) return;
    // The object's threads did not come along, and what it holds open is the parent's.
    if (born_ != forks) {
      std::ignore = new std::shared_ptr{std::move(shared_)};
      return;
    }
    const nb::error_scope pending_exception;
    try {
      interruptibly([last = std::move(shared_)] {});
    } catch (...) {
      // A destructor cannot pass Ctrl-C on, so Python is made to see it again.
      PyErr_SetInterrupt();
    }
  }

  /// For a call that keeps the GIL, on an object that any thread may use.
  T& get() const {
    if (born_ != forks) throw UsedAfterFork{};
    if (!shared_) throw Error{ErrorCode::closed, "the object is closed"};
    return shared_->object;
  }
  /// For a call that lets go of the GIL, on such an object.
  [[nodiscard]] std::shared_ptr<T> share() const { return {shared_, &get()}; }
  /// What must outlive the object, such as its broker.
  [[nodiscard]] std::shared_ptr<void> kept() const { return get(), shared_->keeps; }

  [[nodiscard]] Turn take_turn() const {
    get();
    if (shared_->waiting == 0 && !shared_->busy.exchange(true)) return Turn{shared_};
    // Rare, so it polls, and keeps the usual case down to one atomic step. The pause comes first,
    // so that a thread which has just had its turn does not always win.
    const std::shared_ptr<Shared> shared = shared_;
    ++shared->waiting;
    const std::shared_ptr<void> leave{nullptr, [&](void*) { --shared->waiting; }};
    std::optional<Turn> turn;
    wait_until([&](std::chrono::nanoseconds) {
      std::this_thread::sleep_for(200us);
      if (!shared->busy.exchange(true)) turn.emplace(shared);
      return turn.has_value();
    });
    return std::move(*turn);
  }

  /// Runs `call(object)` in a turn, as interruptibly() does.
  template <class Call>
  auto in_turn(Call call) const {
    return interruptibly([turn = take_turn(), call = std::move(call)] { return call(*turn); });
  }

  /// Runs `finish(object)` and lets go. If that fails, the handle stays open for another try.
  template <class Finish>
  void close(Finish finish) {
    if (born_ == forks && !shared_) return;
    in_turn(std::move(finish));
    interruptibly([last = std::move(shared_)] {});
  }

 private:
  std::shared_ptr<Shared> shared_;
  unsigned born_ = forks;
};

/// Binds a class with close() and the `with` protocol.
template <class T, class Finish>
nb::class_<Handle<T>> closing_class(nb::module_& module, const char* name, Finish finish) {
  nb::class_<Handle<T>> bound{module, name};
  bound.def("close", [finish](Handle<T>& self) { self.close(finish); })
      .def("__enter__", [](const nb::object& self) { return self; })
      .def("__exit__", [finish](Handle<T>& self, const nb::args&) { self.close(finish); });
  return bound;
}

}  // namespace runnel::python
