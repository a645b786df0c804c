#pragma once

#include <filesystem>
#include <functional>
#include <vector>

/// One pass over the files.
struct Trial {
  std::vector<std::string> files;
  std::filesystem::path out = ".";
  std::int64_t cutoff = 1362268800;
  /// "sync", "ordered" or "unordered".
  std::string broker;
  /// Which subscribers are in another process: "none", "old", "new" or "both".
  std::string remote;
  /// For the topics of those subscribers.
  std::filesystem::path scratch;
};

struct TrialResult {
  std::uint64_t reviews = 0;
  std::uint64_t bad_lines = 0;
  /// From the first line until both files are closed.
  double seconds = 0;
};

TrialResult run_trial(const Trial& trial, bool report_bad_lines);

/// What the other process does.
void serve_side(const Trial& trial, const std::string& side, const std::string& address);
