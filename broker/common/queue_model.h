#pragma once

#include <runnel/queue_types.h>

#include <array>

#include "broker/common/model.h"

// What the catalog stores of work queues.
namespace runnel::broker {

/// A time on a queue's own clock, which starts at zero with the queue. It follows the steady clock
/// while the broker runs, and the wall clock in between, but it never goes back.
using QueueTime = std::chrono::nanoseconds;

/// The values are stored. An item that is done has no stage, and no row.
enum class Stage : std::uint8_t {
  ready,
  leased,
  delayed,
  /// Handed out for as long as its taker stays connected, which does not count as a try.
  held,
  /// Its dead letter has yet to be written.
  dead,
  /// The same for an item in the cold store. It waits apart, so that it holds up no other letter.
  dead_and_cold,
};
inline constexpr std::size_t stages = 6;

/// Neighbouring items that are alike in all else.
struct ItemRun {
  Offset first = 0;
  Offset end = 0;
  Stage stage = Stage::ready;
  std::uint32_t tries = 0;
  /// What the taker of a leased or held item must show.
  std::uint64_t secret = 0;
  /// When its lease or its delay ends. Zero in the other stages.
  QueueTime due{};
  /// Why it is dead. Empty if a taker could not read it, and the broker has yet to try.
  std::string reason{};

  [[nodiscard]] std::uint64_t size() const { return end - first; }
  [[nodiscard]] bool is_only_suspected() const { return reason.empty(); }
};

struct StoredQueue {
  TopicKey topic{};
  QueueRules rules{};
  /// The items from here on are ready, and have no rows. An earlier item with no row is done.
  Offset fresh = 0;
  /// How many items the rows have, by stage.
  std::vector<std::uint64_t> counts = std::vector<std::uint64_t>(stages);
  /// One moment, on the queue's clock and on the wall clock.
  QueueTime time{};
  Timestamp wall_time{};
};

}  // namespace runnel::broker
