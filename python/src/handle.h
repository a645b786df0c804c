#pragma once

#include <runnel/error.h>

#include <atomic>
#include <boost/scope_exit.hpp>

#include "python/src/help.h"
#include "python/src/lifetimes.h"

namespace runnel::python {

/// A C++ object that a Python object owns. The GIL guards the handle.
template <class T>
class Handle {
  static constexpr bool counts_records = requires(const T& object) { object.committed_records(); };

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

  /// `keeps` is the embedded broker that the object uses, if any.
  explicit Handle(T object, std::shared_ptr<void> keeps = nullptr) {
    holder_->shared = std::make_shared<Shared>(std::move(keeps), std::move(object));
    track(holder_);
  }

  /// For a call that keeps the GIL, on an object that any thread may use.
  [[nodiscard]] T& get() const { return holder_->open()->object; }
  /// For a call that lets go of the GIL, on such an object.
  [[nodiscard]] std::shared_ptr<T> share() const { return {holder_->open(), &get()}; }
  [[nodiscard]] std::shared_ptr<void> kept() const { return holder_->open()->keeps; }
  [[nodiscard]] Turn take_turn() const { return holder_->take_turn(); }

  /// Runs `call(object)` in a turn, as interruptibly() does.
  template <class Call>
  void in_turn(Call call) const {
    interruptibly([turn = take_turn(), call = std::move(call)] { call(*turn); });
  }

  void close(std::chrono::nanoseconds timeout) const { holder_->close(timeout); }

  /// Also once it is closed.
  [[nodiscard]] std::uint64_t committed_records() const {
    return holder_->final_count ? *holder_->final_count : get().committed_records();
  }

 private:
  struct Holder final : Tracked {
    ~Holder() override { drop_quietly(); }

    [[nodiscard]] const std::shared_ptr<Shared>& open() const {
      if (is_parents()) throw UsedAfterFork{};
      if (!shared) throw_closed();
      return shared;
    }

    [[nodiscard]] Turn take_turn() const {
      if (open()->waiting == 0 && !shared->busy.exchange(true)) return Turn{shared};
      // Rare, so it polls, and keeps the usual case down to one atomic step. The pause comes first,
      // so that a thread which has just had its turn does not always win.
      const std::shared_ptr<Shared> held = shared;
      ++held->waiting;
      BOOST_SCOPE_EXIT_ALL(&) { --held->waiting; };
      std::optional<Turn> turn;
      wait_until([&](std::chrono::nanoseconds) {
        std::this_thread::sleep_for(200us);
        if (!held->busy.exchange(true)) turn.emplace(held);
        return turn.has_value();
      });
      return std::move(*turn);
    }

    void close(std::chrono::nanoseconds timeout) override {
      if (!is_parents() && !shared) return;
      if constexpr (requires { shared->object.stop(); }) close_users_of(&open()->object);
      try {
        interruptibly([turn = take_turn(), timeout] { end(*turn, timeout); });
      } catch (const Error& error) {
        // Only a writer has records to try again with.
        if (error.code() == ErrorCode::timed_out && !counts_records) drop_quietly();
        throw;
      }
      drop_quietly();
    }

    static void end(T& object, [[maybe_unused]] std::chrono::nanoseconds timeout) {
      if constexpr (requires { object.close(timeout); }) {
        object.close(timeout);
      } else if constexpr (requires { object.close(); }) {
        object.close();
      } else if constexpr (requires { object.stop(); }) {
        object.stop();
      }
    }

    [[nodiscard]] const void* broker() const override {
      return shared ? shared->keeps.get() : nullptr;
    }
    void drop_quietly() override {
      if constexpr (counts_records) {
        if (shared && !is_parents()) final_count = shared->object.committed_records();
      }
      destroy(std::move(shared));
    }

    std::shared_ptr<Shared> shared;
    std::optional<std::uint64_t> final_count;
  };

  std::shared_ptr<Holder> holder_ = std::make_shared<Holder>();
};

/// Binds a class with close() and the `with` protocol.
template <class T, class... Extra>
Class<Handle<T>> closing_class(nb::module_& module, const char* name, const Extra&... extra) {
  Class<Handle<T>> bound{module, name, extra...};
  bound
      .def(
          "close",
          [](const Handle<T>& self, nb::handle timeout) { self.close(timeout_of(timeout)); },
          nb::arg("timeout") = nb::none())
      .def("__enter__", [](const nb::object& self) { return self; })
      .def("__exit__", [](const Handle<T>& self, const nb::args&) { self.close(no_timeout); });
  return bound;
}

}  // namespace runnel::python
