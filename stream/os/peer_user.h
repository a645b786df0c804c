#pragma once

#include <sys/types.h>

#include <optional>

namespace runnel {

/// The user who owns the other end of a TCP connection. Nothing unless a process in this network
/// namespace has that end open.
std::optional<uid_t> peer_user(int fd);

}  // namespace runnel
