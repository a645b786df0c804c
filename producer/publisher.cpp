#include "producer/publisher.h"

#include <runnel/producer.h>

#include <algorithm>

#include "producer/intake.h"

namespace runnel::producer {
namespace {

// Each holds a file open.
constexpr std::size_t max_writers = 256;

std::vector<std::future<RecordPosition>> write_to(Intake& intake, std::span<const Record> records,
                                                  bool hurry) {
  // Every record of this writer has a future, so its caller has heard of any failure.
  intake.acknowledge_failure();
  if (records.size() > 1) {
    for (const Record& record : records) intake.check(record);
  }
  std::vector<std::future<RecordPosition>> positions;
  positions.reserve(records.size());
  try {
    for (const Record& record : records)
      positions.push_back(intake.write_tracked(record, hurry && &record == &records.back()));
  } catch (const Error& error) {
    if (positions.empty()) throw;
    throw PartialWrite{error, positions.size(), records.size()};
  }
  return positions;
}

}  // namespace

std::vector<std::future<RecordPosition>> Publisher::write(std::string_view topic,
                                                          std::span<const Record> records,
                                                          bool hurry) {
  while (true) {
    const std::shared_ptr<Slot> slot = slot_of(topic);
    {
      const std::shared_lock lock{slot->mutex};
      if (slot->writer && !slot->writer->intake().is_dead())
        return write_to(slot->writer->intake(), records, hurry);
    }
    retire_oldest();
    open(*slot, topic);
  }
}

std::shared_ptr<Publisher::Slot> Publisher::slot_of(std::string_view topic) {
  const std::lock_guard lock{mutex_};
  auto found = slots_.find(topic);
  if (found == slots_.end()) found = slots_.emplace(topic, std::make_shared<Slot>()).first;
  found->second->last_use = ++uses_;
  return found->second;
}

void Publisher::open(Slot& slot, std::string_view topic) {
  const std::unique_lock lock{slot.mutex};
  if (slot.retired || (slot.writer && !slot.writer->intake().is_dead())) return;
  if (slot.writer) slot.writer->intake().acknowledge_failure();
  slot.writer.reset();
  slot.writer = open_(topic);
}

void Publisher::retire_oldest() {
  std::unique_lock lock{mutex_};
  if (slots_.size() <= max_writers) return;
  // A slot that only the map holds is not in use, and nobody can take it up meanwhile.
  const auto oldest = std::ranges::min_element(slots_, {}, [](const auto& entry) {
    return std::pair{entry.second.use_count() > 1, entry.second->last_use};
  });
  if (oldest->second.use_count() > 1) return;
  const std::shared_ptr<Slot> slot = oldest->second;
  const std::unique_lock closing{slot->mutex, std::try_to_lock};
  if (!closing) return;
  lock.unlock();
  // It commits before it goes, so a later writer of its topic cannot overtake its records.
  slot->writer.reset();
  slot->retired = true;
  lock.lock();
  slots_.erase(oldest);
}

}  // namespace runnel::producer
