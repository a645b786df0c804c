#pragma once

#include <runnel/reader_options.h>
#include <runnel/records.h>
#include <runnel/writer_options.h>

#include <map>
#include <set>

#include "stream/protocol/messages.h"
#include "tests/sim/scheduler.h"

namespace runnel::sim {

using Place = std::pair<std::uint32_t, Offset>;
using ValuesByPlace = std::map<Place, std::string>;

/// What a record's writer has been told.
enum class Fate : std::uint8_t { unknown, committed, refused };

/// A record with the bytes that it refers to.
struct Draft {
  std::string value;
  std::string key;
  std::array<Header, 1> headers;
  Record record;
};

/// The value that a record was made from. A tombstone has it in a header.
inline std::string_view identity_of(const RecordView& record) {
  return record.is_tombstone() ? (*record.headers.begin()).value : record.value;
}

/// All that clients did and saw on one topic, held against the promises. A broken one throws.
class History {
 public:
  /// Which records may be deleted. Rules only widen, since an earlier one may have had its turn.
  struct Rules {
    std::optional<std::uint64_t> bytes;
    std::optional<Duration> age;
    bool acked = false;
    /// Whatever was written before this time.
    Duration cleaned_at{-1};
    [[nodiscard]] bool any() const { return bytes || age || acked || cleaned_at >= Duration{}; }
  };
  /// The state of things just before a reading of the whole topic.
  struct Promised {
    std::vector<std::vector<Fate>> fates;
    std::vector<Offset> ends;
    std::size_t holes = 0;
    Duration at{};
  };

  static constexpr std::uint32_t most_partitions = 12;

  History(KnownTopic known, const Scheduler& scheduler);

  // What writers do.

  std::size_t add_writer(bool exclusive = false);
  /// For a gateway, which opens a new writer whenever it has none and the topic is free.
  std::size_t add_series_of_writers() { return *series_.insert(add_writer()).first; }
  /// The value of a writer's record. Nobody may read it before wrote() is called.
  [[nodiscard]] std::string value_of(std::size_t writer, std::uint64_t number) const;
  /// That record, with a key, a tombstone and an event time where it is to have them.
  [[nodiscard]] std::unique_ptr<Draft> draft(std::size_t writer, std::uint64_t number) const;
  [[nodiscard]] std::uint64_t written(std::size_t writer) const { return writers_[writer].size(); }
  void wrote(std::size_t writer) { writers_.at(writer).push_back({.at = scheduler_.now()}); }
  void told(std::size_t writer, std::uint64_t number, Fate fate) {
    writers_.at(writer).at(number).fate = fate;
  }

  // What clients see.

  /// A reader got this record, or its writer was told of this position.
  void saw(RecordPosition position, std::string_view value);
  void saw(const RecordView& record);
  /// A reader was given nothing for these offsets, and no gap.
  void saw_hole(std::uint32_t partition, Offset first, Offset end);
  void saw_gap(const Gap& gap) const;
  /// A group may have stored this position.
  void saw_ack(std::uint32_t partition, Offset position);
  /// `before` was taken ahead of the request.
  void saw_state(const Promised& before, const TopicInfo& state);

  // What the operator and the faults do.

  void allow(const TopicSettings& settings);
  void allow_cleaning() { rules_.cleaned_at = Duration::max(); }
  void cleaning_is_over() { rules_.cleaned_at = std::min(rules_.cleaned_at, scheduler_.now()); }
  /// The broker could not know the time, so that records may go sooner than their age says.
  void excuse_ages() { ages_excused_ = true; }
  /// A buffered topic may lose what is written and not synced.
  void put_unsynced_at_risk();
  /// The audit still wants every record.
  void let_offsets_jump() { may_have_lost_ = may_have_lost_ || buffered(); }
  /// Those records have had the time to be synced.
  void synced(const Promised& promised);

  [[nodiscard]] Promised promised() const;
  /// Checks a complete reading, and the topic's state after it.
  void audit(const Promised& before, const ValuesByPlace& read, const TopicInfo& after);
  [[nodiscard]] const ValuesByPlace& seen() const { return seen_; }
  [[nodiscard]] Timestamp time_of(const Place& place) const { return times_.at(place); }
  /// Whether any key has two records in this reading.
  [[nodiscard]] bool repeats_a_key(const ValuesByPlace& read) const;
  [[nodiscard]] bool was_seen(std::size_t writer, std::uint64_t number) const {
    return writers_[writer][number].place.has_value();
  }
  [[nodiscard]] bool may_be_lost(std::string_view value) const;
  [[nodiscard]] const Rules& rules() const { return rules_; }
  [[nodiscard]] bool buffered() const { return topic.info.durability == Durability::buffered; }

  const KnownTopic topic;
  /// Its deletion has been asked for.
  bool doomed = false;
  /// It holds copies of another topic's records, which an audit of their own checks.
  bool holds_copies = false;
  bool takes_any_writer = true;
  /// All its records have keys, and it may be compacted.
  bool is_keyed = false;
  /// Records of single partitions may have been deleted.
  bool has_starts = false;
  /// Rewriting may make it smaller.
  bool may_shrink = false;
  /// Where searches by commit time have led.
  std::map<Timestamp, std::vector<Offset>> found_times;

 private:
  struct Written {
    Duration at{};
    Fate fate = Fate::unknown;
    std::optional<Place> place;
    bool synced = false;
    bool at_risk = false;
  };
  [[nodiscard]] std::pair<std::size_t, std::uint64_t> origin_of(std::string_view value) const;
  void audit_order(const ValuesByPlace& read) const;
  void audit_exclusion(const ValuesByPlace& read) const;
  [[nodiscard]] std::uint64_t key_of(std::size_t writer, std::uint64_t number) const;
  [[nodiscard]] bool may_be_compacted(std::size_t writer, std::uint64_t number,
                                      const Promised& before, const ValuesByPlace& read) const;
  [[nodiscard]] bool may_be_deleted(const Written& record, const TopicInfo& after) const;

  const Scheduler& scheduler_;
  Rules rules_;
  bool ages_excused_ = false;
  bool may_have_lost_ = false;
  std::vector<std::vector<Written>> writers_;
  std::set<std::size_t> exclusive_writers_;
  std::set<std::size_t> series_;
  ValuesByPlace seen_;
  std::map<Place, Timestamp> times_;
  std::vector<std::pair<Place, Place>> holes_;
  // By partition, the highest so far.
  std::vector<Offset> ends_;
  std::vector<Offset> floors_;
  std::vector<Offset> acks_;
};

}  // namespace runnel::sim
