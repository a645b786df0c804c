#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace runnel::bench {

/// What a result was measured on.
struct Host {
  std::string processor;
  unsigned cores = 0;
  std::uint64_t memory_bytes = 0;
  std::string kernel;
  std::string file_system;
};

Host describe_host(const std::filesystem::path& directory);

}  // namespace runnel::bench
