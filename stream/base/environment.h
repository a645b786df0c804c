#pragma once

#include <sys/utsname.h>

#include <cstdlib>
#include <string>

#include "stream/base/text.h"

namespace runnel {

/// The variable's value, without invisible characters around it. One that is empty counts as not
/// set, and one that is all invisible is left for its reader to refuse.
inline std::string environment(const char* name, const char* otherwise = "") {
  const char* const value = ::secure_getenv(name);
  if (value == nullptr || *value == '\0') return otherwise;
  const std::string_view visible = trim_invisible(value);
  return visible.empty() ? value : std::string{visible};
}

inline std::string host_name() {
  utsname system{};
  ::uname(&system);
  return system.nodename;
}

}  // namespace runnel
