#pragma once

#include <gtest/gtest.h>

#include "stream/base/environment.h"

namespace runnel::test {

/// For a test that this machine cannot run, which must then return. In CI that is a failure.
inline void skip_outside_ci(const std::string& reason) {
  if (environment("CI").empty()) GTEST_SKIP() << reason;
  FAIL() << reason << ", and no test may be skipped when CI is set";
}

}  // namespace runnel::test
