#pragma once

#include <runnel/reader_options.h>
#include <runnel/records.h>

#include <deque>
#include <limits>

#include "stream/event_loop.h"
#include "stream/messages.h"

namespace runnel::consumer {

/// One notification, on its way to the application.
struct Entry {
  enum class State : std::uint8_t { announced, loading, ready, gap, failed };

  wire::Notification notification;
  State state = State::announced;
  /// The records that are not handed out yet. Their memory is set once they are loaded.
  Batch batch;
  /// Why it is a gap, or why it failed.
  Gap::Cause cause{};
  Status failure;
  /// The file is missing or short, which retention may explain.
  bool vanished = false;
  /// The relay no longer lets this reader have the file, until it is announced again.
  bool ungranted = false;
  Instant announced_at;
};

/// One partition that a reader reads.
struct Lane {
  std::shared_ptr<const KnownTopic> topic;
  std::shared_ptr<const PartitionName> name;
  std::deque<std::shared_ptr<Entry>> queue;

  /// The first offset that no notification has covered.
  Offset expected = 0;
  /// The first offset that the application has not been given.
  Offset delivered = 0;
  /// The position that should be stored, and the one that the broker has confirmed.
  Offset processed = 0;
  Offset stored = 0;

  /// Where the stream ends.
  Offset limit = std::numeric_limits<Offset>::max();

  /// Names the broker's cursor. 0 until one has been asked for.
  std::uint32_t epoch = 0;
  /// How many notifications that cursor may still send.
  std::uint32_t credit = 0;
  /// The broker was asked again whether this offset still exists.
  std::optional<Offset> rechecked;

  /// The application is walking through the first entry.
  bool leased = false;
  bool paused = false;
  /// The application is waiting for this very partition.
  bool wanted = false;

  std::uint64_t generation = 0;
  /// The application has had records that no stored position covers.
  bool unacked = false;
  /// A seek went behind `processed`, so the next ack may too.
  bool moved_back = false;
  bool revoked = false;
  /// The application has acked since the lane was revoked, so it does not need more records to.
  bool draining = false;
  bool releasing = false;
  /// Its subscription no longer has it.
  bool gone = false;

  void restart_at(Offset offset) {
    queue.clear();
    expected = delivered = offset;
    epoch = 0;
  }
};

using Lanes = std::vector<std::shared_ptr<Lane>>;

}  // namespace runnel::consumer
