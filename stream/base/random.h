#pragma once

#include <runnel/format/ids.h>

namespace runnel {

/// 256 random bits in hexadecimal.
std::string random_secret();
/// A random number that is not 0 and fits SQLite's signed integers.
std::uint64_t random_id();
Uuid random_uuid();

}  // namespace runnel
