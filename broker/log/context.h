#pragma once

#include "broker/access/users.h"
#include "broker/catalog/flush_table.h"
#include "broker/catalog/object_table.h"
#include "broker/catalog/segment_table.h"
#include "broker/catalog/topic_table.h"
#include "broker/catalog/writer_table.h"
#include "broker/common/config.h"
#include "broker/common/segment_permits.h"
#include "broker/log/commit_clock.h"
#include "stream/base/invariant.h"
#include "stream/base/rare_path.h"
#include "stream/io/event_loop.h"
#include "stream/protocol/messages.h"

namespace runnel::broker {

class ColdSearches;

/// What has been found damaged in the catalog. It outlasts a reopening of the store.
struct CatalogDamage {
  /// The latest.
  MaybeError cause;
  std::set<TopicKey> topics;
  /// Those that cannot even be added to.
  std::set<TopicKey> unwritable;
};

/// A broken rule makes the broker drop all that it holds in memory, and open its store anew.
inline void require(bool holds, std::string_view rule) {
  if (!holds) throw CatalogFailure{broken_invariant(rule)};
}

/// What every part of the store works with.
struct Context {
  const Config& config;
  EventLoop& loop;
  Catalog& catalog;
  Rounds& rounds;
  SegmentPermits& permits;
  CommitClock& clock;
  CatalogDamage& damage;
  const Users& users;
  ColdSearches& cold_searches;
  const Thresholds& thresholds = config.thresholds;
  // The tables that several parts use. A part holds those that are its own.
  FlushTable flush_table{catalog};
  ObjectTable object_table{catalog};
  SegmentTable segment_table{catalog};
  TopicTable topic_table{catalog};
  WriterTable writer_table{catalog};

  /// Runs `work` on a topic's older flushes, which start-up has not read. Damage there undoes its
  /// writes and throws Error, so that it reaches nobody else. What came before is committed first,
  /// because SQLite gives up a whole transaction in which it meets damage.
  template <class Work>
  auto with_history(TopicKey topic, const Work& work) {
    catalog.end_transaction();
    try {
      return work();
    } catch (const CatalogFailure& failure) {
      if (failure.error().code() != ErrorCode::damaged) throw;
      rare_path<"catalog: damage in a topic's history">();
      catalog.roll_back();
      damage.cause = failure.error();
      if (damage.topics.insert(topic).second) log(LogLevel::error, "{}", failure.what());
      throw Error{failure.error()};
    }
  }

  [[nodiscard]] bool is_cold(SegmentId segment) const {
    return config.cold && config.cold->index.find(segment);
  }
  [[nodiscard]] SegmentFiles local_files() const { return {loop.disk(), config.data_directory}; }
  [[nodiscard]] std::filesystem::path path_of(const Topic& topic, SegmentId segment) const {
    return format::segment_path(config.data_directory, topic.id, segment);
  }
};

}  // namespace runnel::broker
