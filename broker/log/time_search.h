#pragma once

#include "broker/log/cold_searches.h"
#include "broker/log/context.h"

namespace runnel::broker {

/// Finds a time in a topic. The catalog leads to the batches that it falls into, which are read.
/// The answers have an offset for each of the topic's partitions.
class TimeSearch {
 public:
  TimeSearch(Context& context, const Topic& topic, Timestamp time)
      : context_{context}, topic_{topic}, time_{time}, batches_{context.local_files(), topic} {}

  /// The first offsets that were committed at that time or later.
  std::vector<Offset> committed_since();
  /// The first offsets whose event time is that time or later. It may give earlier offsets if the
  /// search is long, or a batch cannot be read.
  std::vector<Offset> happened_since(const std::vector<std::uint32_t>& partitions);

 private:
  std::optional<Offset> run(ColdSearches::Search search, const StoredFlush& flush,
                            const PlacedExtent& placed);
  std::optional<Offset> first_event_in(const StoredFlush& flush, const PlacedExtent& placed);

  Context& context_;
  const Topic& topic_;
  Timestamp time_;
  StoredBatches batches_;
  std::uint64_t bytes_read_ = 0;
};

}  // namespace runnel::broker
