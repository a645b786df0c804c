#pragma once

#include <cstdint>

namespace runnel::broker {

/// A place in the order of the catalog's writes. It is reached once all writes up to it are
/// durable. It counts from the opening of the catalog, so `SyncPoint{}` is always reached.
enum class SyncPoint : std::uint64_t {};

}  // namespace runnel::broker
