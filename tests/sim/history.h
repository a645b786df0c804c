#pragma once

#include <runnel/reader_options.h>
#include <runnel/records.h>
#include <runnel/writer_options.h>

#include <map>
#include <set>

#include "stream/messages.h"

namespace runnel::sim {

/// What a topic is allowed to lose.
enum class Loses : std::uint8_t { nothing, unsynced_on_power_loss, its_oldest };

/// All that clients did and saw on one topic, held against the promises. A broken one throws.
class History {
 public:
  History(KnownTopic known, Loses loses) : topic{std::move(known)}, loses_{loses} {}

  std::size_t add_writer();
  /// The value of a writer's record. Nobody may read it before wrote() is called.
  [[nodiscard]] std::string value_of(std::size_t writer, std::uint64_t number) const;
  void wrote(std::size_t writer) { ++writers_.at(writer).written; }
  void committed(std::size_t writer, std::uint64_t records) {
    writers_.at(writer).committed = records;
  }
  /// A reader got this record, or its writer was told of this position.
  void saw(RecordPosition position, std::string_view value);
  void saw_gap(const Gap& gap);

  /// For each writer, how many of its records are committed.
  [[nodiscard]] std::vector<std::uint64_t> committed_counts() const;
  /// Those records have had the time to be synced.
  void synced(const std::vector<std::uint64_t>& counts);
  void power_was_lost();

  /// Checks a complete reading, made after `committed` was taken.
  void audit(const std::vector<std::vector<std::string>>& partitions,
             const std::vector<std::uint64_t>& committed) const;
  /// The records that have been seen, by offset.
  [[nodiscard]] const std::map<std::pair<std::uint32_t, Offset>, std::string>& seen() const {
    return seen_;
  }

  const KnownTopic topic;

 private:
  struct Writer {
    std::uint64_t written = 0;
    std::uint64_t committed = 0;
    std::uint64_t synced = 0;
    bool lost_power = false;
  };
  [[nodiscard]] std::pair<std::size_t, std::uint64_t> origin_of(std::string_view value) const;
  void audit_writer(std::size_t writer, const std::set<std::uint64_t>& present,
                    std::uint64_t committed) const;

  Loses loses_;
  bool lost_power_ = false;
  std::vector<Writer> writers_;
  std::map<std::pair<std::uint32_t, Offset>, std::string> seen_;
};

}  // namespace runnel::sim
