#include "python/src/lifetimes.h"

#include <pthread.h>
#include <runnel/error.h>

#include <map>
#include <vector>

namespace runnel::python {
namespace {

struct Registry {
  std::map<std::uint64_t, std::weak_ptr<Tracked>, std::greater<>> newest_first;
  std::uint64_t last_serial = 0;
  unsigned forks = 0;
  std::optional<std::thread::id> exiting_thread;
  bool interrupted_at_exit = false;
};

Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

std::vector<std::shared_ptr<Tracked>> all_tracked() {
  std::vector<std::shared_ptr<Tracked>> all;
  for (const auto& [serial, weak] : registry().newest_first) {
    if (auto object = weak.lock()) all.push_back(std::move(object));
  }
  return all;
}

// Python does not promise to destroy what is left, and a writer's records would be lost.
void drop_all() {
  registry().exiting_thread = std::this_thread::get_id();
  for (const auto& object : all_tracked()) object->drop_quietly();
}

}  // namespace

Tracked::Tracked() : serial_{++registry().last_serial}, forks_before_{registry().forks} {}
Tracked::~Tracked() { registry().newest_first.erase(serial_); }
bool Tracked::is_parents() const { return forks_before_ != registry().forks; }

void Tracked::destroy(std::shared_ptr<void> object) const noexcept {
  if (!object) return;
  // After a fork its threads did not come along, and what it holds open is the parent's.
  if (is_parents() || registry().interrupted_at_exit) {
    std::ignore = new (std::nothrow) std::shared_ptr{std::move(object)};
    return;
  }
  const nb::error_scope pending_exception;
  try {
    interruptibly([last = std::move(object)] {});
  } catch (nb::python_error& error) {
    registry().interrupted_at_exit = registry().exiting_thread.has_value();
    // A destructor cannot pass Ctrl-C on, so Python is made to see it again.
    error.matches(PyExc_KeyboardInterrupt) ? PyErr_SetInterrupt()
                                           : error.discard_as_unraisable("closing a runnel object");
  } catch (const std::system_error& error) {
    PySys_WriteStderr("runnel: closed an object without a thread to do it on: %.200s\n",
                      error.what());
  }
}

void Tracked::throw_closed() {
  // A daemon thread that is still at work ends without a traceback.
  if (registry().exiting_thread.value_or(std::this_thread::get_id()) !=
      std::this_thread::get_id()) {
    PyErr_SetNone(PyExc_SystemExit);
    throw nb::python_error{};
  }
  throw Error{ErrorCode::closed, "the object is closed"};
}

void track(const std::shared_ptr<Tracked>& object) {
  registry().newest_first[object->serial_] = object;
}

void close_users_of(const void* broker) {
  for (const auto& object : all_tracked()) {
    if (object->broker() == broker) object->close(no_timeout);
  }
}

void watch_forks_and_exit(nb::module_& module) {
  ::pthread_atfork(nullptr, nullptr, [] { ++registry().forks; });
  module.def("_drop_all", drop_all);
  nb::module_::import_("atexit").attr("register")(module.attr("_drop_all"));
}

}  // namespace runnel::python
