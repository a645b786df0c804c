#pragma once

#include <cstdlib>
#include <string>

namespace runnel {

/// The variable's value. One that is empty counts as not set.
inline std::string environment(const char* name, const char* otherwise = "") {
  const char* const value = ::secure_getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

}  // namespace runnel
