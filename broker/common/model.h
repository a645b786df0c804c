#pragma once

#include <runnel/format/segment.h>
#include <runnel/topic.h>

#include <functional>
#include <map>
#include <numeric>
#include <set>
#include <vector>

#include "broker/common/cold_store.h"
#include "broker/common/sync_point.h"
#include "format/rewritten.h"
#include "format/summary.h"
#include "stream/base/rights.h"

// What the broker knows, as it is held in memory and stored in the catalog.
namespace runnel::broker {

enum class TopicKey : std::uint64_t {};
enum class ClientId : std::uint64_t {};
inline constexpr ClientId nobody{};
/// The broker is a client of its own when it writes dead letters. Other ids are random.
inline constexpr ClientId the_broker{1};

/// A user's id is random and never leaves the broker, so a later user of the same name inherits
/// nothing.
enum class UserId : std::uint64_t {};
inline constexpr UserId admin_id{};

struct User : KnownUser {
  UserId id{};
};

/// Who is on a connection, as it was at the handshake.
struct Caller {
  UserId user{};
  std::string name;
  Verifier token;
  std::uint64_t max_connections = 0;
  std::uint64_t max_bytes_per_second = 0;
};
using ChoiceOfCallers = std::function<bool(const Caller&)>;

/// A flush's number within its topic, in commit order.
using FlushIndex = std::uint64_t;

struct PlacedExtent {
  format::Extent extent;
  Offset first_offset = 0;
  format::Summary summary{};

  [[nodiscard]] Offset end_offset() const {
    return first_offset + extent.new_records + summary.holes;
  }
};

/// A flush that the broker has merged out of several has the index and the time of the last of
/// them.
struct StoredFlush {
  FlushIndex index = 0;
  SegmentId segment{};
  Timestamp time{};
  std::vector<PlacedExtent> extents;
  /// How much earlier than `time` its first records were committed.
  std::chrono::nanoseconds span{};

  [[nodiscard]] FilePosition end() const {
    return extents.back().extent.file_offset + extents.back().extent.num_bytes;
  }
  [[nodiscard]] std::uint64_t bytes() const {
    return raw(end()) - raw(extents.front().extent.file_offset);
  }
  [[nodiscard]] std::uint64_t records() const {
    std::uint64_t total = 0;
    for (const PlacedExtent& placed : extents) total += placed.extent.new_records;
    return total;
  }
  /// Its size if it were not compressed, or a little more.
  [[nodiscard]] std::uint64_t plain_bytes() const {
    std::uint64_t total = 0;
    for (const PlacedExtent& placed : extents)
      total += std::max(placed.extent.num_bytes, placed.summary.unpacked_bytes);
    return total;
  }
};

/// For each segment, the bytes from the first of these flushes in it to the last.
inline std::vector<format::Replaced> parts_of_segments(std::span<const StoredFlush> flushes) {
  std::map<SegmentId, std::size_t> places;
  std::vector<format::Replaced> parts;
  for (const StoredFlush& flush : flushes) {
    const auto [place, fresh] = places.try_emplace(flush.segment, parts.size());
    if (fresh) parts.push_back({flush.segment, flush.extents.front().extent.file_offset});
    parts[place->second].end = flush.end();
  }
  return parts;
}

using BytesBySegment = std::map<SegmentId, std::uint64_t>;

/// The flushes from `first` up to `end`.
struct Stretch {
  FlushIndex first = 0;
  FlushIndex end = 0;
  std::vector<StoredFlush> flushes;
};

/// A point between two flushes of a topic, with the totals of all that came before it.
struct LogPoint {
  FlushIndex flush = 0;
  std::uint64_t bytes = 0;
  Timestamp time{};
  std::vector<Offset> ends;
  /// No record before it has a later event time.
  Timestamp latest_event = Timestamp::min();
  /// The offsets before it that have no record. As with `bytes`, only differences mean anything.
  std::uint64_t holes = 0;

  [[nodiscard]] std::uint64_t offsets() const { return std::reduce(ends.begin(), ends.end()); }
  void pass(const StoredFlush& next) {
    flush = next.index + 1;
    bytes += next.bytes();
    time = next.time;
    for (const PlacedExtent& placed : next.extents) {
      Offset& end = ends.at(placed.extent.partition);
      holes += placed.end_offset() - end - placed.extent.new_records;
      end = placed.end_offset();
      latest_event = std::max(latest_event, placed.summary.latest);
    }
  }
};

/// Rewriting has found flushes that it cannot read, from `first` up to `end`. Others between them
/// may be sound.
struct KnownDamage {
  FlushIndex first = 0;
  FlushIndex end = 0;
  /// What is wrong with the flush that was found last.
  std::string description{};

  [[nodiscard]] bool any() const { return first < end; }
  void add(const KnownDamage& more) {
    if (!more.any()) return;
    *this =
        any() ? KnownDamage{std::min(first, more.first), std::max(end, more.end), more.description}
              : more;
  }
};

struct Topic : TopicRules {
  TopicKey key{};
  Uuid id;
  std::string name;
  bool buffered = false;
  /// Everything before the floor has been deleted.
  LogPoint floor;

  /// Buffered topics: the flushes below it are on stable storage.
  FlushIndex synced = 0;
  /// Buffered topics: no offset from here on has been given out. 0 when nothing is at risk.
  Offset reserved = 0;

  bool had_writer = false;
  /// Writers that were given up on since the topic was last without any.
  std::uint64_t lost_writers = 0;

  /// The flushes below it need no merging.
  FlushIndex merged = 0;
  /// The flushes below it have no key twice in a partition.
  FlushIndex compacted = 0;
  /// Compaction may have removed offsets below these. Empty if it has never run.
  std::vector<Offset> compacted_ends;
  /// The tombstones below this flush have had no older record since that time.
  FlushIndex tombstones_before = 0;
  Timestamp tombstones_since{};
  /// The flushes below it were written when it had fewer partitions.
  FlushIndex grown_at = 0;
  /// By how much rewriting has lowered the bytes of `head`, modulo 2^64.
  std::uint64_t saved_bytes = 0;
  /// The records before these offsets count as deleted, also where the floor cannot pass them yet.
  std::vector<Offset> starts;
  std::string note;
  KnownDamage damage;
  /// False for a topic of format 2 whose `holes` are yet to be counted.
  bool holes_are_counted = true;

  // Derived at start-up, not stored.
  LogPoint head;
  /// Once this is reached, clients may learn of all flushes up to `head`.
  SyncPoint head_point{};
  /// The size of the flushes in objects. It falls a moment after the floor has risen.
  std::uint64_t bytes_in_objects = 0;
  /// Whether the Rewriter is reading its flushes. Retention waits meanwhile.
  bool is_being_copied = false;
  std::uint32_t open_writers = 0;
  std::optional<WriterId> exclusive_writer;
  /// Tells one mandate of that writer from the next. 0 while it has none.
  std::uint64_t mandate = 0;
  /// The last request for which Topics has caught up with that mandate.
  std::uint64_t caught_up_in = 0;
  bool has_directory = false;
  /// The last to look at its tags.
  WriterId tagging_writer{};

  /// No mandate may give out an offset from here on.
  [[nodiscard]] Offset offset_limit() const { return buffered ? reserved : UINT64_MAX; }
  [[nodiscard]] bool has_damage() const { return damage.any() && damage.end > floor.flush; }
  [[nodiscard]] std::uint64_t stored_bytes() const { return head.bytes - floor.bytes; }
  [[nodiscard]] std::uint64_t cold_bytes() const {
    return std::min(bytes_in_objects, stored_bytes());
  }
  [[nodiscard]] std::uint64_t local_bytes() const { return stored_bytes() - cold_bytes(); }
  [[nodiscard]] Offset first_offset(std::uint32_t partition) const {
    return std::max(floor.ends[partition], partition < starts.size() ? starts[partition] : 0);
  }
  [[nodiscard]] std::vector<Offset> first_offsets() const {
    std::vector<Offset> offsets(partitions());
    for (std::uint32_t partition = 0; partition < offsets.size(); ++partition)
      offsets[partition] = first_offset(partition);
    return offsets;
  }
  [[nodiscard]] Offset compacted_end(std::uint32_t partition) const {
    return partition < compacted_ends.size() ? compacted_ends[partition] : 0;
  }
  [[nodiscard]] std::uint32_t partitions() const {
    return static_cast<std::uint32_t>(floor.ends.size());
  }
};

/// The values are stored. A mandate holder is exclusive, and may have committed flushes that the
/// catalog does not have yet.
enum class WriterRole : std::uint8_t { shared, exclusive, fenced, mandate_holder };

struct Writer {
  WriterId id{};
  TopicKey topic{};
  ClientId client{};
  /// When it was given up on or fenced, or the epoch while it counts as open.
  Timestamp lost_at{};
  WriterRole role = WriterRole::shared;
  UserId user{};
  std::uint64_t next_sequence = 1;
  std::set<SegmentId> open_segments;
  bool may_tag = true;

  [[nodiscard]] bool lost() const { return lost_at != Timestamp{}; }
};

/// How a flush was answered.
struct Receipt {
  std::vector<Offset> offsets;
  /// A hash of where the flush's bytes are. It is 0 in receipts of format 1, and in those under a
  /// mandate.
  std::uint64_t fingerprint = 0;
};

struct Tag {
  std::string name;
  std::string value;
  Offset offset = 0;
};

/// A jump ahead of the wall clock that is not believed yet.
struct ClockLeap {
  Timestamp from{};
  Timestamp to{};
};

/// A segment that can still take flushes.
struct OpenSegment {
  SegmentId id{};
  TopicKey topic{};
  WriterId writer{};
  FilePosition end = format::first_batch_position;
};

struct StoredObject : ColdObject {
  TopicKey topic_key{};
  /// The size of its flushes that are neither deleted nor replaced.
  std::uint64_t live_bytes = 0;
  /// Whether its upload has ended well. Until then a request for it may be on its way.
  bool is_finished = false;
  std::uint64_t owner = 0;
  /// Whether its segment's row names it. Otherwise it is to be deleted. This is not stored.
  bool is_needed = true;

  [[nodiscard]] bool is_readable() const { return is_needed && is_finished; }
};

/// A group follows it for this user, and so only into the topics which that user may read.
struct StoredPattern {
  std::string group;
  std::string pattern;
  /// It is that of a group's members, not of a named subscriber.
  bool shared = false;
  UserId user{};
};

/// What is kept of a group's member while it is away.
struct StoredMember {
  ClientId id{};
  /// How long it is expected back.
  std::chrono::nanoseconds patience{};
  /// What a gateway's member is known by when it comes back with another id. Empty for any other.
  std::string likeness{};
  /// When it last moved a position, or else joined.
  Timestamp last_ack{};
};

/// A group's state for one partition.
struct StoredPosition {
  Offset position = 0;
  /// False until a member has said where the group starts.
  bool positioned = false;
  /// Changes whenever the partition changes hands.
  std::uint64_t generation = 0;
  /// Who has it, or had it last and did not give it back.
  ClientId holder = nobody;
  bool held = false;
  /// Offsets that it has moved past after they were deleted.
  std::uint64_t missed = 0;
  /// It has no position, but a gateway's member subscribes to it. What is deleted from `position`
  /// on counts as missed.
  bool awaited = false;
  /// Not stored: the first unread offset when that was last looked up, and its commit time.
  Offset dated_offset = UINT64_MAX;
  Timestamp dated{};
};

}  // namespace runnel::broker
