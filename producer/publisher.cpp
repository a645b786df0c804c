#include "producer/publisher.h"

#include <algorithm>

#include "producer/intake.h"

namespace runnel::producer {
namespace {

// Each holds a file open.
constexpr std::size_t max_writers = 256;

}  // namespace

std::vector<std::future<RecordPosition>> Publisher::write(std::string_view topic,
                                                          std::span<const Record> records,
                                                          bool hurry) {
  while (true) {
    {
      const std::shared_lock lock{mutex_};
      const auto found = writers_.find(topic);
      if (found != writers_.end() && !found->second.writer.intake().is_dead()) {
        found->second.last_use = ++uses_;
        Intake& intake = found->second.writer.intake();
        // Every record of this writer has a future, so its caller has heard of any failure.
        intake.acknowledge_failure();
        for (const Record& record : records) intake.check(record);
        std::vector<std::future<RecordPosition>> positions;
        positions.reserve(records.size());
        for (const Record& record : records)
          positions.push_back(intake.write_tracked(record, hurry && &record == &records.back()));
        return positions;
      }
    }
    open(topic);
  }
}

void Publisher::open(std::string_view topic) {
  const std::unique_lock lock{mutex_};
  if (const auto found = writers_.find(topic); found != writers_.end()) {
    if (!found->second.writer.intake().is_dead()) return;
    found->second.writer.intake().acknowledge_failure();
    writers_.erase(found);
  }
  if (writers_.size() >= max_writers) {
    // It commits before it goes, so a later writer of its topic cannot overtake its records.
    const auto oldest = std::ranges::min_element(
        writers_, {}, [](const auto& entry) { return entry.second.last_use.load(); });
    writers_.erase(oldest);
  }
  writers_.try_emplace(std::string{topic}, open_(topic)).first->second.last_use = ++uses_;
}

}  // namespace runnel::producer
