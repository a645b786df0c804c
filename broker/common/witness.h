#pragma once

#include <array>
#include <atomic>

#include "broker/common/model.h"

namespace runnel::broker {

/// The last commit on a buffered topic that anyone was told of. Such commits are not synced, so the
/// catalog may lose them with the page cache. This memory outlives the broker, but is not on the
/// store's volume: a catalog that has what it names has lost nothing.
struct Witness {
  struct Commit {
    TopicKey topic{};
    FlushIndex flushes = 0;
    /// The topic has been deleted since, so a catalog that lacks it has lost nothing.
    bool deleted = false;
  };

  /// A kill at any point leaves the old commit or the new one.
  void note(const Commit& commit) {
    const std::uint32_t spare = 1 - current.load() % 2;
    commits.at(spare) = commit;
    current = spare;
  }
  [[nodiscard]] Commit last() const { return commits.at(current.load() % 2); }

  /// A random number, or 0 in fresh memory. The catalog names the witness that it was last used
  /// with.
  std::uint64_t id = 0;
  std::array<Commit, 2> commits{};
  std::atomic<std::uint32_t> current = 0;
};

}  // namespace runnel::broker
