#pragma once

#include <runnel/stats.h>

#include <algorithm>

#include "format/wire.h"
#include "stream/io/event_loop.h"

namespace runnel::broker {

/// The broker's counts for monitoring, which outlast a reopening of the store.
class Meters {
 public:
  Meters() { stats_.commits_by_time.resize(commit_time_bounds.size() + 1); }

  void commit_answered(Duration time) {
    ++stats_.commits_by_time[std::lower_bound(commit_time_bounds.begin(), commit_time_bounds.end(),
                                              time) -
                             commit_time_bounds.begin()];
    stats_.commit_time_ns += time.count();
  }
  void request_refused() { ++stats_.refused_requests; }
  void catalog_failed() { ++stats_.catalog_failures; }

  [[nodiscard]] wire::StatsT report() const { return stats_; }

 private:
  wire::StatsT stats_;
};

}  // namespace runnel::broker
