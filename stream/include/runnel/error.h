#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <string>
#include <utility>

namespace runnel {

/// The values travel on the wire: add new ones at the end.
enum class ErrorCode : std::uint8_t {
  internal,
  invalid_argument,
  invalid_name,
  unknown_topic,
  unknown_group,
  topic_deleted,
  conflict,
  record_too_large,
  limit_exceeded,
  out_of_range,
  broker_unavailable,
  protocol,
  access_denied,
  directory_in_use,
  io_error,
  disk_full,
  damaged,
  records_missed,
  evicted,
  segment_sealed,
  bad_notification,
  closed,
  unsupported_version,
  not_granted,
  timed_out,
  fenced,
  unknown_user,
  item_done,
  cold_store_unavailable,
  not_fetched,
};

enum class Outcome : std::uint8_t {
  /// The call had no effect.
  failed,
  /// The call may have taken effect, or may still.
  unknown,
};

/// The one exception that Runnel throws.
class Error : public std::exception {
 public:
  Error(ErrorCode code, std::string message, Outcome outcome = Outcome::failed)
      : code_{code}, outcome_{outcome}, message_{std::move(message)} {}

  [[nodiscard]] ErrorCode code() const noexcept { return code_; }
  [[nodiscard]] Outcome outcome() const noexcept { return outcome_; }
  [[nodiscard]] const char* what() const noexcept override { return message_.c_str(); }

 private:
  ErrorCode code_;
  Outcome outcome_;
  std::string message_;
};

/// Gets null, or the failure. It runs on the I/O thread, so it must be quick, must not throw, and
/// must not call Runnel. It is dropped unrun if its client ends first.
using OnDone = std::function<void(const Error* failure)>;

}  // namespace runnel
