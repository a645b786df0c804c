#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <runnel/client_options.h>
#include <runnel/units.h>
#include <cmath>

#include <future>
#include <optional>
#include <thread>

// Waiting as Python expects it: with the GIL released, and ready for Ctrl-C.
namespace runnel::python {

namespace nb = nanobind;

inline constexpr std::chrono::nanoseconds wait_slice = 50ms;

/// From a number of seconds or a timedelta. Nothing for None.
inline std::optional<double> seconds_of(nb::handle time) {
  if (time.is_none()) return std::nullopt;
  double seconds = 0;
  if (nb::try_cast(time, seconds)) return seconds;
  if (!nb::isinstance(time, nb::module_::import_("datetime").attr("timedelta")))
    throw nb::type_error("a time is a number of seconds, or a timedelta");
  return nb::cast<double>(time.attr("total_seconds")());
}

/// Rounded up, since 0 can mean "off". The cap lets infinity stand for a century.
inline std::chrono::milliseconds whole_milliseconds(double seconds) {
  return std::chrono::milliseconds{std::llround(std::ceil(std::min(seconds, 3e9) * 1000))};
}

inline std::optional<std::chrono::milliseconds> duration_of(nb::handle time) {
  const std::optional<double> seconds = seconds_of(time);
  if (seconds && !(*seconds >= 0)) throw nb::value_error("a time must not be negative");
  return seconds ? std::optional{whole_milliseconds(*seconds)} : std::nullopt;
}

inline std::chrono::nanoseconds timeout_of(nb::handle time) {
  const std::optional<std::chrono::milliseconds> given = duration_of(time);
  return given ? *given : no_timeout;
}

inline double in_seconds(std::chrono::nanoseconds time) {
  return std::chrono::duration<double>{time}.count();
}

inline void retake_gil(PyThreadState* state) {
  try {
    PyEval_RestoreThread(state);
  } catch (const abi::__forced_unwind&) {
    // Python ends a daemon thread here once it is exiting, and unwinding further would abort.
    while (true) std::this_thread::sleep_for(1h);
  }
}

template <class Call>
auto without_gil(const Call& call) {
  PyThreadState* const state = PyEval_SaveThread();
  std::optional<std::invoke_result_t<Call>> result;
  std::exception_ptr failure;
  try {
    result = call();
  } catch (...) {
    failure = std::current_exception();
  }
  retake_gil(state);
  if (failure) std::rethrow_exception(failure);
  return std::move(*result);
}

/// Runs Python's signal handlers, and throws what they raise.
inline void check_signals() {
  if (PyErr_CheckSignals() != 0) throw nb::python_error{};
}

/// Calls `attempt(time)` without the GIL until it returns true, or until `seconds` have passed.
template <class Attempt>
bool wait_until(const Attempt& attempt, std::optional<double> seconds = {}) {
  using Clock = std::chrono::steady_clock;
  if (seconds && !(*seconds >= 0)) throw nb::value_error("a time-out must not be negative");
  const Clock::time_point start = Clock::now();
  while (true) {
    const std::chrono::duration<double> left =
        seconds ? std::chrono::duration<double>{*seconds} - (Clock::now() - start) : wait_slice;
    const bool last = seconds && left <= wait_slice;
    const auto time =
        last ? std::max(duration_cast<std::chrono::nanoseconds>(left), 0ns) : wait_slice;
    if (without_gil([&] { return attempt(time); })) return true;
    check_signals();
    if (last) return false;
  }
}

/// Runs a call that has no time-out on a thread of its own. After Ctrl-C it runs on, so it must own
/// all that it uses, and none of that may be Python's.
template <class Call>
auto interruptibly(Call call) {
  // The task would keep what the call holds, such as a turn, for as long as its future lives.
  std::packaged_task<std::invoke_result_t<Call>()> task{
      [held = std::make_unique<Call>(std::move(call))]() mutable {
        return (*std::unique_ptr<Call>{std::move(held)})();
      }};
  auto result = task.get_future();
  std::thread{std::move(task)}.detach();
  wait_until([&](auto time) { return result.wait_for(time) == std::future_status::ready; });
  return result.get();
}

}  // namespace runnel::python
