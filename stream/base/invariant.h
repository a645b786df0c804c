#pragma once

#include <cstdlib>

#include "stream/base/environment.h"
#include "stream/base/errors.h"
#include "stream/base/logging.h"

namespace runnel {

inline constexpr std::string_view bug_prefix = "a bug in Runnel: ";

/// Logs that `rule` does not hold, and returns the error for the caller to pass on. The tests set
/// RUNNEL_ABORT_ON_BUG, so that no retry can hide one.
[[nodiscard, gnu::cold]] inline Error broken_invariant(std::string_view rule) {
  const std::string message = fmt::format("{}it should hold that {}", bug_prefix, rule);
  log_text(LogLevel::error, message);
  if (!environment("RUNNEL_ABORT_ON_BUG").empty()) std::abort();
  return {ErrorCode::internal, message, Outcome::unknown};
}

}  // namespace runnel
