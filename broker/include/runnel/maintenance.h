#pragma once

#include <runnel/error.h>

#include <cstdint>
#include <filesystem>
#include <functional>

namespace runnel {

struct ScanTotals {
  std::uint64_t topics = 0;
  std::uint64_t records = 0;
  std::uint64_t bytes = 0;
  /// What `bytes` will be at the end.
  std::uint64_t expected_bytes = 0;
  std::uint64_t problems = 0;
  /// What a backup did not have yet.
  std::uint64_t copied_bytes = 0;
};

struct ScanCallbacks {
  /// Gets a sentence for each damaged range or other problem.
  std::function<void(const std::string&)> on_problem{};
  /// May throw, to stop the scan.
  std::function<void(const ScanTotals&)> on_progress{};
};

// Both work on a data directory whether or not its broker is running, and change no stored data.
// They cover what was committed when they began. A running broker deletes no file meanwhile, and a
// stopped one cannot start. A store with a journal needs its leader to be running. Cold records
// are read through the broker, and if that is stopped, with the AWS_* variables.

/// Checks the catalog, and every committed batch against it.
ScanTotals verify_store(const std::filesystem::path& data_directory,
                        const ScanCallbacks& callbacks = {});

enum class ColdRecords : std::uint8_t {
  /// The backup has them as files, and so needs nothing else.
  copied,
  /// The backup only names their objects, which the original deletes when it no longer needs them.
  left_out,
};

/// Verifies the store, and copies it, damage and all, into a directory that is new or empty. The
/// copy has the store's token, and under root its owner too. Into an earlier backup of the store it
/// verifies and copies only what is new, and an interruption leaves that backup as it was.
ScanTotals back_up_store(const std::filesystem::path& data_directory,
                         const std::filesystem::path& destination,
                         const ScanCallbacks& callbacks = {},
                         ColdRecords cold = ColdRecords::copied);

}  // namespace runnel
