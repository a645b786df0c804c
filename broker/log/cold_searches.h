#pragma once

#include "broker/common/config.h"
#include "broker/common/rounds.h"
#include "broker/log/stored_batches.h"

namespace runnel::broker {

/// Searches for a time in cold flushes. The broker's thread must not wait for those, so a search
/// runs beside it, and its client asks again.
class ColdSearches {
 public:
  using Search = std::optional<Offset> (*)(StoredBatches&, const StoredFlush&, const PlacedExtent&,
                                           Timestamp);

  ColdSearches(const Config& config, EventLoop& loop, Rounds& rounds)
      : config_{config}, loop_{loop}, rounds_{rounds} {}

  /// What `search` finds in that batch. Throws not_fetched until that is known.
  std::optional<Offset> result(Search search, const Topic& topic, const StoredFlush& flush,
                               std::uint32_t partition, Timestamp time);
  void tick();

 private:
  struct Entry {
    Search search = nullptr;
    bool is_done = false;
    std::optional<Error> failure;
    std::map<std::uint32_t, std::optional<Offset>> found;
    std::int64_t idle_ticks = 0;
  };
  std::shared_ptr<Entry> start(Search search, const Topic& topic, const StoredFlush& flush,
                               Timestamp time);

  const Config& config_;
  EventLoop& loop_;
  Rounds& rounds_;
  std::multimap<std::tuple<SegmentId, FlushIndex, Timestamp>, std::shared_ptr<Entry>> entries_;
};

}  // namespace runnel::broker
