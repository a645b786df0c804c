#include "tests/sim/history.h"

#include <algorithm>
#include <charconv>

#include "tests/sim/machine.h"

namespace runnel::sim {

std::size_t History::add_writer() {
  writers_.emplace_back();
  return writers_.size() - 1;
}

std::string History::value_of(std::size_t writer, std::uint64_t number) const {
  // Sizes from a few bytes to more than two sectors.
  return fmt::format("{} {} {}{}", writer, number, topic.info.name,
                     std::string(number * 7919 % 11 == 0 ? 1100 : number % 60, '.'));
}

std::pair<std::size_t, std::uint64_t> History::origin_of(std::string_view value) const {
  std::size_t writer = SIZE_MAX;
  std::uint64_t number = 0;
  const char* const end = value.data() + value.size();
  const char* const space = std::from_chars(value.data(), end, writer).ptr;
  if (space != end) std::from_chars(space + 1, end, number);
  expect(writer < writers_.size() && number < writers_[writer].written &&
             value == value_of(writer, number),
         "topic {} holds {}, which was never written", topic.info.name, quote(value));
  return {writer, number};
}

void History::saw(RecordPosition position, std::string_view value) {
  const auto [entry, fresh] = seen_.try_emplace({position.partition, position.offset}, value);
  expect(entry->second == value, "offset {} of {}/{} names two records: {} and {}", position.offset,
         topic.info.name, position.partition, quote(entry->second), quote(value));
}

void History::saw_gap(const Gap& gap) {
  const bool allowed =
      gap.cause == Gap::Cause::deleted
          ? loses_ == Loses::its_oldest
          : gap.cause == Gap::Cause::lost && loses_ == Loses::unsynced_on_power_loss && lost_power_;
  expect(allowed, "records were lost: {}", gap.message);
}

std::vector<std::uint64_t> History::committed_counts() const {
  std::vector<std::uint64_t> counts(writers_.size());
  std::ranges::transform(writers_, counts.begin(), &Writer::committed);
  return counts;
}

void History::synced(const std::vector<std::uint64_t>& counts) {
  for (std::size_t index = 0; index < counts.size(); ++index) {
    if (!writers_[index].lost_power) writers_[index].synced = counts[index];
  }
}

void History::power_was_lost() {
  lost_power_ = true;
  for (Writer& writer : writers_) writer.lost_power = true;
}

void History::audit(const std::vector<std::vector<std::string>>& partitions,
                    const std::vector<std::uint64_t>& committed) const {
  std::vector<std::set<std::uint64_t>> present(writers_.size());
  for (const std::vector<std::string>& values : partitions) {
    std::map<std::size_t, std::uint64_t> next;
    for (const std::string& value : values) {
      const auto [writer, number] = origin_of(value);
      expect(present[writer].insert(number).second, "record {} of writer {} is repeated in {}",
             number, writer, topic.info.name);
      expect(number >= std::exchange(next[writer], number),
             "record {} of writer {} is out of order in {}", number, writer, topic.info.name);
    }
  }
  for (std::size_t writer = 0; writer < committed.size(); ++writer)
    audit_writer(writer, present[writer], committed[writer]);
}

void History::audit_writer(std::size_t writer, const std::set<std::uint64_t>& present,
                           std::uint64_t committed) const {
  if (loses_ == Loses::its_oldest && present.empty()) return;
  const std::uint64_t first = loses_ == Loses::its_oldest ? *present.begin() : 0;
  // A record that is there proves that all before it were committed.
  std::uint64_t end = std::max(committed, present.empty() ? 0 : *present.rbegin() + 1);
  if (loses_ == Loses::unsynced_on_power_loss && writers_[writer].lost_power)
    end = writers_[writer].synced;
  for (std::uint64_t number = first; number < end; ++number) {
    expect(present.contains(number), "committed record {} of writer {} was lost from {}", number,
           writer, topic.info.name);
  }
}

}  // namespace runnel::sim
