#pragma once

#include <runnel/format/ids.h>
#include <runnel/format/record.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace runnel {

/// Settings to create or alter a work queue with. One that is absent keeps its default or its
/// value.
struct QueueSettings {
  std::optional<std::uint32_t> max_tries{};
  std::optional<std::chrono::milliseconds> backoff{};
  std::optional<std::chrono::milliseconds> max_backoff{};
};

struct QueueRules {
  /// After so many an item goes to the dead letters.
  std::uint32_t max_tries = 5;
  /// How long an item waits after its first try has failed. Each further failure doubles that.
  std::chrono::milliseconds backoff{};
  std::chrono::milliseconds max_backoff = std::chrono::hours{1};

  bool operator==(const QueueRules&) const = default;
};

struct QueueInfo : QueueRules {
  std::string name;
  /// How many items wait for a taker.
  std::uint64_t ready = 0;
  std::uint64_t leased = 0;
  std::uint64_t delayed = 0;
  /// How many dead letters are stored.
  std::uint64_t dead = 0;
  /// Every item before it is done.
  Offset floor = 0;
};

/// What an item that is not done is waiting for: a taker, the end of its lease, or that of its
/// delay.
enum class ItemState : std::uint8_t { waiting, leased, delayed };

/// An item as a list shows it. Its record is at offset `id` of the queue's topic.
struct ListedItem {
  Offset id = 0;
  ItemState state = ItemState::waiting;
  /// How often it has been handed out.
  std::uint32_t tries = 0;
  /// When its lease or its delay ends.
  std::optional<Timestamp> until{};
};

/// An item to add. It refers to the caller's bytes.
struct NewItem {
  /// Its value, key and headers.
  Record record;
  /// If the queue has had an item with this id in the last hour, this one is not added, and gets
  /// that one's number. It has at most 256 bytes.
  std::string dedup_id{};
  /// Nobody gets it sooner. At most 30 days.
  std::chrono::milliseconds delay{};
};

}  // namespace runnel
