#include "tests/sim/history.h"

#include <algorithm>
#include <charconv>
#include <numeric>

#include "tests/sim/machine.h"

namespace runnel::sim {
namespace {

bool is_tombstone(std::uint64_t number) { return number % 5 == 3; }

std::optional<Timestamp> event_time_of(std::size_t writer, std::uint64_t number) {
  if ((writer + number / 20) % 3 != 0 || number % 4 == 0) return std::nullopt;
  // Out of order, and around the machine's own time.
  return Timestamp{std::chrono::years{60} + 100ms * (number * 37 % 50 + number)};
}

}  // namespace

History::History(KnownTopic known, const Scheduler& scheduler)
    : topic{std::move(known)},
      scheduler_{scheduler},
      ends_(most_partitions),
      floors_(most_partitions),
      acks_(most_partitions) {
  allow({.retain_bytes = topic.info.retain_bytes,
         .retain_age = topic.info.retain_age,
         .retain_until_acked = topic.info.retain_until_acked});
}

std::size_t History::add_writer(bool exclusive) {
  if (exclusive) exclusive_writers_.insert(writers_.size());
  writers_.emplace_back();
  return writers_.size() - 1;
}

std::string History::value_of(std::size_t writer, std::uint64_t number) const {
  // Sizes from a few bytes to more than two sectors.
  return fmt::format("{} {} {:x}{}", writer, number, topic.key % 4096,
                     std::string(number * 7919 % 11 == 0 ? 1100 : number % 60, '.'));
}

std::uint64_t History::key_of(std::size_t writer, std::uint64_t number) const {
  return (writer * 5 + number * 7 + number / 9) % (3 + topic.key % 40);
}

std::unique_ptr<Draft> History::draft(std::size_t writer, std::uint64_t number) const {
  auto made = std::make_unique<Draft>(
      Draft{value_of(writer, number), std::to_string(key_of(writer, number))});
  Record& record =
      made->record = {.value = made->value, .timestamp = event_time_of(writer, number)};
  if (is_keyed || one_in(2)) record.key = made->key;
  if (!is_keyed) return made;
  record.partition = key_of(writer, number) % topic.partitions();
  if (is_tombstone(number)) {
    made->headers = {{{"of", std::exchange(record.value, absent)}}};
    record.headers = made->headers;
  }
  return made;
}

std::pair<std::size_t, std::uint64_t> History::origin_of(std::string_view value) const {
  std::size_t writer = SIZE_MAX;
  std::uint64_t number = 0;
  const char* const end = value.data() + value.size();
  const char* const space = std::from_chars(value.data(), end, writer).ptr;
  if (space != end) std::from_chars(space + 1, end, number);
  if (writer >= writers_.size() || number >= written(writer) || value != value_of(writer, number))
    violate("topic {} holds {}, which was never written", topic.info.name, quote(value));
  return {writer, number};
}

void History::saw(RecordPosition position, std::string_view value) {
  const Place place{position.partition, position.offset};
  const auto [entry, fresh] = seen_.try_emplace(place, value);
  if (entry->second != value) {
    violate("offset {} of {}/{} names two records: {} and {}", position.offset, topic.info.name,
            position.partition, quote(entry->second), quote(value));
  }
  ends_[position.partition] = std::max(ends_[position.partition], position.offset + 1);
  if (!fresh || holds_copies) return;
  const auto [writer, number] = origin_of(value);
  Written& record = writers_[writer][number];
  // One that a power loss took before its writer heard of it is written again.
  expect(!record.place || record.at_risk, "record {} of writer {} is repeated in {}", number,
         writer, topic.info.name);
  record.place = place;
}

void History::saw(const RecordView& record) {
  saw({record.partition, record.offset}, identity_of(record));
  const Timestamp first_seen =
      times_.try_emplace({record.partition, record.offset}, record.timestamp).first->second;
  std::optional<Timestamp> given;
  if (!holds_copies) given = std::apply(event_time_of, origin_of(identity_of(record)));
  expect(record.timestamp == given.value_or(first_seen),
         "the time of offset {} of {}/{} has changed", record.offset, topic.info.name,
         record.partition);
}

void History::saw_hole(std::uint32_t partition, Offset first, Offset end) {
  expect(is_keyed && first < end, "a reader of {}/{} went from offset {} to {} unannounced",
         topic.info.name, partition, first, end);
  holes_.push_back({{partition, first}, {partition, end}});
}

bool History::may_be_lost(std::string_view value) const {
  if (!may_have_lost_) return false;
  const auto [writer, number] = origin_of(value);
  return writers_[writer][number].at_risk;
}

void History::saw_gap(const Gap& gap) const {
  // Offsets jump if a mandate's writer and the broker both die. The audit still wants every record.
  const bool may_jump = may_have_lost_ || (buffered() && !exclusive_writers_.empty());
  expect(gap.cause == Gap::Cause::deleted ? rules_.any() : may_jump, "records were lost: {}",
         gap.message);
}

void History::saw_ack(std::uint32_t partition, Offset position) {
  acks_[partition] = std::max(acks_[partition], position);
}

void History::saw_state(const Promised& before, const TopicInfo& state) {
  for (const auto& [index, floor, end] : state.partitions) {
    expect(end >= before.ends[index], "records were lost: the end of {}/{} fell from {} to {}",
           topic.info.name, index, before.ends[index], end);
    expect(floor >= floors_[index] && floor <= end, "the floor of {}/{} went from {} to {}",
           topic.info.name, index, floors_[index], floor);
    ends_[index] = std::max(ends_[index], end);
    floors_[index] = floor;
  }
}

void History::allow(const TopicSettings& settings) {
  if (const auto bytes = settings.retain_bytes.value_or(0); bytes > 0)
    rules_.bytes = std::min(bytes, rules_.bytes.value_or(bytes));
  if (const Duration age = settings.retain_age.value_or(0ms); age > 0ms)
    rules_.age = std::min(age, rules_.age.value_or(age));
  rules_.acked = rules_.acked || settings.retain_until_acked.value_or(false);
}

void History::put_unsynced_at_risk() {
  if (!buffered()) return;
  may_have_lost_ = true;
  for (auto& records : writers_) {
    for (Written& record : records) record.at_risk = record.at_risk || !record.synced;
  }
}

void History::synced(const Promised& promised) {
  for (std::size_t writer = 0; writer < promised.fates.size(); ++writer) {
    for (std::size_t number = 0; number < promised.fates[writer].size(); ++number)
      writers_[writer][number].synced = promised.fates[writer][number] == Fate::committed;
  }
}

History::Promised History::promised() const {
  Promised promised{.ends = ends_, .holes = holes_.size(), .at = scheduler_.now()};
  for (const auto& records : writers_) {
    auto& fates = promised.fates.emplace_back();
    // A record that anyone has seen was committed.
    for (const Written& record : records)
      fates.push_back(record.place && record.fate == Fate::unknown ? Fate::committed : record.fate);
  }
  return promised;
}

void History::audit_order(const ValuesByPlace& read) const {
  std::map<std::pair<std::uint32_t, std::size_t>, std::uint64_t> next;
  for (const auto& [place, value] : read) {
    const auto [writer, number] = origin_of(value);
    expect(number >= std::exchange(next[{place.first, writer}], number + 1),
           "record {} of writer {} is repeated or out of order in {}", number, writer,
           topic.info.name);
  }
}

// No writer has records both before and after one of an exclusive writer, nor that one around
// another's.
void History::audit_exclusion(const ValuesByPlace& read) const {
  std::map<std::uint32_t, std::pair<std::set<std::size_t>, std::set<std::size_t>>> partitions;
  for (const auto& [place, value] : read) {
    auto& [current, ended] = partitions[place.first];
    const std::size_t writer = origin_of(value).first;
    expect(!ended.contains(writer) || series_.contains(writer),
           "writer {} commits to {} after it was fenced", writer, topic.info.name);
    const bool begins_a_turn =
        !current.empty() && !current.contains(writer) &&
        (exclusive_writers_.contains(writer) || exclusive_writers_.contains(*current.begin()));
    if (begins_a_turn) ended.merge(std::exchange(current, {}));
    current.insert(writer);
  }
}

bool History::repeats_a_key(const ValuesByPlace& read) const {
  std::set<std::uint64_t> keys;
  return std::ranges::any_of(read, [&](const auto& entry) {
    const auto [writer, number] = origin_of(entry.second);
    return !keys.insert(key_of(writer, number)).second;
  });
}

// The reading must show a later record of the key, or none at all after a tombstone that is old.
bool History::may_be_compacted(std::size_t writer, std::uint64_t number, const Promised& before,
                               const ValuesByPlace& read) const {
  const Written& gone = writers_[writer][number];
  const Duration age = topic.info.tombstone_age;
  const bool reading_was_quick = !ages_excused_ && scheduler_.now() - before.at < age;
  const auto comes_before = [&](const Written& record, std::size_t other, std::uint64_t count) {
    if (record.place && gone.place) return record.place < gone.place;
    return other == writer && count < number;
  };
  bool has_later = false;
  bool has_earlier = false;
  bool has_old_tombstone = false;
  for (std::size_t other = 0; other < writers_.size(); ++other) {
    for (std::uint64_t count = 0; count < written(other); ++count) {
      const Written& record = writers_[other][count];
      if (key_of(other, count) != key_of(writer, number) || record.fate == Fate::refused) continue;
      const bool is_earlier = comes_before(record, other, count);
      if (record.place && read.contains(*record.place))
        (is_earlier ? has_earlier : has_later) = true;
      const bool is_old = ages_excused_ || scheduler_.now() - record.at >= age;
      has_old_tombstone |= !is_earlier && is_tombstone(count) && is_old;
    }
  }
  return has_later || (has_old_tombstone && !(has_earlier && reading_was_quick));
}

bool History::may_be_deleted(const Written& record, const TopicInfo& after) const {
  const bool by_age = rules_.age && (ages_excused_ || scheduler_.now() - record.at >= *rules_.age);
  // The newer records that it made way for may have been acked or lost since.
  const bool by_size = rules_.bytes && (after.bytes >= *rules_.bytes || rules_.acked ||
                                        may_have_lost_ || may_shrink);
  const bool by_ack =
      rules_.acked && (!record.place || record.place->second < acks_[record.place->first]);
  return by_age || by_size || by_ack || record.at <= rules_.cleaned_at;
}

void History::audit(const Promised& before, const ValuesByPlace& read, const TopicInfo& after) {
  saw_state(before, after);
  if (holds_copies) return;
  audit_order(read);
  audit_exclusion(read);
  for (const auto& [first, end] : std::span{holes_}.first(before.holes)) {
    expect(read.lower_bound(first) == read.lower_bound(end),
           "a reader of {}/{} skipped a record after offset {}", topic.info.name, first.first,
           first.second);
  }
  std::uint64_t deleted = 0;
  for (std::size_t writer = 0; writer < before.fates.size(); ++writer) {
    for (std::size_t number = 0; number < before.fates[writer].size(); ++number) {
      const Written& record = writers_[writer][number];
      expect(record.fate != Fate::refused || !record.place,
             "record {} of writer {} was reported as failed, and is in {}", number, writer,
             topic.info.name);
      if (before.fates[writer][number] != Fate::committed || record.at_risk ||
          (record.place && read.contains(*record.place)))
        continue;
      if (is_keyed &&
          ((!record.place && rules_.any()) || may_be_compacted(writer, number, before, read)))
        continue;
      const bool is_below_floor =
          record.place ? record.place->second < floors_[record.place->first] : rules_.any();
      expect(is_below_floor, "committed record {} of writer {} was lost from {}", number, writer,
             topic.info.name);
      expect(may_be_deleted(record, after), "record {} of writer {} was deleted too soon from {}",
             number, writer, topic.info.name);
      ++deleted;
    }
  }
  const std::uint64_t room = std::accumulate(floors_.begin(), floors_.end(), Offset{});
  expect(deleted <= room, "committed records were lost from {}: {} are gone, and {} were deleted",
         topic.info.name, deleted, room);
}

}  // namespace runnel::sim
