#pragma once

#include <runnel/records.h>
#include <runnel/topic.h>
#include <runnel/units.h>

#include <functional>

namespace runnel {

/// When a stream ends.
enum class Until : std::uint8_t {
  /// At the end as it stood when the reader subscribed.
  current_end,
  /// Once the topic has had a writer, has none open, and all is read. A reader with a pattern or a
  /// subscriber id takes this for `never`.
  writers_closed,
  never,
};

enum class AckMode : std::uint8_t {
  /// A position is stored once the application has come back for a later record.
  automatic,
  /// Positions are stored only when the application asks.
  manual,
};

/// Offsets that a reader will not get.
struct Gap {
  enum class Cause : std::uint8_t {
    /// By retention or by cleaning the topic.
    deleted,
    /// A buffered topic lost power. Some of these offsets may never have had a record.
    lost,
    damaged,
  };
  std::string topic;
  std::uint32_t partition = 0;
  Offset first_offset = 0;
  /// The first offset after the gap.
  Offset end_offset = 0;
  Cause cause = Cause::deleted;
  /// All of the above in a sentence, and for damage the file and the position.
  std::string message;
};

struct AssignmentChange {
  std::vector<PartitionName> gained;
  /// A partition that has gone to another member and come back is in both lists.
  std::vector<PartitionName> lost;
};

struct ReaderOptions {
  /// Readers of one group share the partitions, and the broker stores the group's positions.
  std::string group{};
  /// In place of a group: an id under which the broker keeps this reader's subscriptions and its
  /// place. One reader at a time may have it.
  std::string subscriber{};
  /// Where to start. A group's stored position overrides this.
  From from = From::start();
  Until until = Until::writers_closed;
  /// Empty means all of them.
  std::vector<std::uint32_t> partitions{};

  AckMode ack_mode = AckMode::automatic;
  /// How often automatic positions are stored.
  std::chrono::milliseconds ack_interval = 100ms;
  /// How much is read before the application asks for it.
  std::uint64_t read_ahead_bytes = 8_MiB;

  /// Runs inside the read call that meets a gap. Without it that call throws records_missed, and
  /// the next one carries on after the gap.
  std::function<void(const Gap&)> on_gap{};
  /// Makes a damaged batch a gap. Otherwise each read of it throws `damaged`.
  bool skip_damage = false;
  /// A read that waits keeps its core busy, and so gets a record sooner than one that sleeps.
  bool spin = false;
  /// Ends the stream before this place, or at the end as it stands if that comes first. It takes
  /// the place of `until`. With From::event_time() here, or in `from` with no group, the reader
  /// gets the records on the right side of that time and no others, in whatever order they lie.
  std::optional<From> to{};
  /// Runs inside a read call when the reader's partitions have changed, before any record of one
  /// that it has gained. With manual acks, a lost one goes to the next member only once all that
  /// was handed out of it is acked, which this may do. Closing the reader does not run it.
  std::function<void(const AssignmentChange&)> on_assignment{};
};

}  // namespace runnel
