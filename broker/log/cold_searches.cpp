#include "broker/log/cold_searches.h"

#include "broker/common/limits.h"
#include "stream/base/rare_path.h"

namespace runnel::broker {

std::optional<Offset> ColdSearches::result(Search search, const Topic& topic,
                                           const StoredFlush& flush, std::uint32_t partition,
                                           Timestamp time) {
  const std::tuple key{flush.segment, flush.index, time};
  auto [known, end] = entries_.equal_range(key);
  known = std::find_if(known, end, [&](const auto& one) { return one.second->search == search; });
  if (known == end) {
    limits::check("searches in the cold store", entries_.size() + 1, limits::cold_waits);
    known = entries_.emplace(key, start(search, topic, flush, time));
  }
  const std::shared_ptr<Entry> entry = known->second;
  entry->idle_ticks = 0;
  if (!entry->is_done) throw not_fetched();
  if (!entry->failure) return entry->found.at(partition);
  entries_.erase(known);
  throw Error{*entry->failure};
}

std::shared_ptr<ColdSearches::Entry> ColdSearches::start(Search search, const Topic& topic,
                                                         const StoredFlush& flush, Timestamp time) {
  rare_path<"seeking: the time falls into a cold flush">();
  auto entry = std::make_shared<Entry>(Entry{.search = search});
  const auto batches = std::make_shared<StoredBatches>(config_.segment_files(loop_.disk()), topic);
  const auto search_each = [entry, batches, flush, time] {
    for (const PlacedExtent& placed : flush.extents)
      entry->found[placed.extent.partition] = entry->search(*batches, flush, placed, time);
  };
  config_.cold->offload(loop_, ObjectStore::Lane::reading, search_each,
                        rounds_.in_round([entry](const Result<>& searched) {
                          entry->is_done = true;
                          entry->failure = error_of(searched);
                        }));
  return entry;
}

// A failure is forgotten sooner than a result, because the next client to ask should get a new try.
void ColdSearches::tick() {
  std::erase_if(entries_, [this](const auto& one) {
    Entry& entry = *one.second;
    return entry.is_done && ++entry.idle_ticks > (entry.failure ? 2 : config_.ticks_per_session());
  });
}

}  // namespace runnel::broker
