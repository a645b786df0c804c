#include "python/src/bindings.h"

namespace runnel::python {
namespace {

const char* kind_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_argument:
    case ErrorCode::invalid_name:
    case ErrorCode::out_of_range:
      return "InvalidArgumentError";
    case ErrorCode::unknown_topic:
    case ErrorCode::unknown_group:
    case ErrorCode::unknown_user:
    case ErrorCode::topic_deleted:
      return "NotFoundError";
    case ErrorCode::conflict:
    case ErrorCode::directory_in_use:
      return "ConflictError";
    case ErrorCode::item_done:
      return "ItemDoneError";
    case ErrorCode::record_too_large:
    case ErrorCode::limit_exceeded:
      return "LimitError";
    case ErrorCode::broker_unavailable:
    case ErrorCode::timed_out:
    case ErrorCode::protocol:
      return "UnavailableError";
    case ErrorCode::access_denied:
      return "AccessDeniedError";
    case ErrorCode::io_error:
    case ErrorCode::disk_full:
    case ErrorCode::cold_store_unavailable:
      return "StorageError";
    case ErrorCode::damaged:
      return "DamagedError";
    case ErrorCode::records_missed:
      return "RecordsMissedError";
    case ErrorCode::evicted:
      return "EvictedError";
    case ErrorCode::fenced:
      return "FencedError";
    case ErrorCode::closed:
      return "ClosedError";
    default:
      return "RunnelError";
  }
}

nb::object exception_of_kind(const char* kind, const char* message, bool outcome_unknown) {
  const nb::object type = nb::module_::import_("runnel.errors").attr(kind);
  nb::object error = type(nb::bytes{message}.attr("decode")("utf-8", "replace"));
  error.attr("outcome_unknown") = outcome_unknown;
  return error;
}

void set_exception(const nb::object& error) { PyErr_SetObject(error.type().ptr(), error.ptr()); }

void translate(const std::exception_ptr& failure, void* /*payload*/) {
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    set_error(error);
  } catch (const UsedAfterFork&) {
    set_exception(exception_of_kind(
        "ForkError",
        "this object was made before a fork, and only the parent can use it: make a new one here",
        false));
  }
}

}  // namespace

nb::object exception_of(const Error& error) {
  return exception_of_kind(kind_of(error.code()), error.what(),
                           error.outcome() == Outcome::unknown);
}

void set_error(const Error& error) { set_exception(exception_of(error)); }

}  // namespace runnel::python

NB_MODULE(_native, module) {
  using namespace runnel::python;
  // An object that is still open at exit is no fault.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  watch_forks_and_exit(module);
  bind_managing(module);
  bind_reading(module);
  bind_writing(module);
  bind_queues(module);
  bind_mailbox(module);
  module.attr("__version__") = RUNNEL_VERSION;
}
