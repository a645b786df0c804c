#pragma once

#include <sys/utsname.h>

#include <cstdlib>
#include <string>

namespace runnel {

/// The variable's value. One that is empty counts as not set.
inline std::string environment(const char* name, const char* otherwise = "") {
  const char* const value = ::secure_getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

inline std::string host_name() {
  utsname system{};
  ::uname(&system);
  return system.nodename;
}

}  // namespace runnel
