#pragma once

#include <filesystem>
#include <set>
#include <string>

namespace runnel::broker {

/// A line for each run of a broker on the store, with the start of its run id.
inline constexpr std::string_view runs_file = "runs";

/// The runs that a store has had. A copy shares only those from before it was made.
class RunHistory {
 public:
  RunHistory() = default;
  /// Reads the file, if there is one.
  explicit RunHistory(const std::filesystem::path& data_directory);

  [[nodiscard]] bool has(std::string_view run_id) const;
  /// Appends the run to the file, and syncs that. If it throws, the run is still known until the
  /// broker stops.
  void add(std::string_view run_id);

 private:
  std::filesystem::path path_;
  std::set<std::string, std::less<>> runs_;
};

}  // namespace runnel::broker
