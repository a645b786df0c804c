#pragma once

#include "broker/access/users.h"
#include "broker/catalog/flush_table.h"
#include "broker/catalog/object_table.h"
#include "broker/catalog/segment_table.h"
#include "broker/catalog/topic_table.h"
#include "broker/catalog/writer_table.h"
#include "broker/common/config.h"
#include "broker/common/scheduler.h"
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
  /// The latest damage that was met.
  std::optional<Error> cause;
  std::set<TopicKey> topics;
  /// The topics whose damage keeps new flushes out too.
  std::set<TopicKey> unwritable;

  /// Keeps writes away from the topic from now on, if the failure is damage.
  void note_failed_write(TopicKey topic, const CatalogFailure& failure) {
    if (failure.error().code() != ErrorCode::damaged) return;
    cause = failure.error();
    unwritable.insert(topic);
  }
};

/// A broken rule makes the broker drop all that it holds in memory, and open its store anew.
inline void require(bool holds, std::string_view rule) {
  if (!holds) throw CatalogFailure{broken_invariant(rule)};
}

/// What the chores need of the parts above and beside them, which their folders cannot include.
class UpperParts {
 public:
  virtual ~UpperParts() = default;

  /// For each partition, how far every group has acked. Empty if no group reads the topic.
  virtual std::vector<Offset> acked(const Topic& topic) = 0;
  /// The records before these offsets are about to be deleted, whether or not groups have read
  /// them.
  virtual void count_missed(const Topic& topic, std::span<const Offset> starts) = 0;
  /// The first flush whose file a reader has been told of, and may still open.
  virtual FlushIndex first_held_flush(const Topic& topic) = 0;
  /// Whether a backup or a check reads a snapshot of the catalog, and needs all that it names.
  virtual bool is_being_backed_up() = 0;
  virtual bool is_short_of_room() = 0;
  /// Whether segments of the topic are on their way to the cold store. Throws if they are stuck.
  virtual bool awaits_uploads(const Topic& topic) = 0;
  /// Whether the flushes below `goal` are as merged as they will get. If not, those below `limit`
  /// are merged soon.
  virtual bool has_merged(const Topic& topic, FlushIndex goal, FlushIndex limit) = 0;
};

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
  Scheduler& scheduler;
  UpperParts& upper;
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

  /// The same for work that changes the topic in memory too. A failure undoes that as well.
  template <class Work>
  auto changing_history(Topic& topic, const Work& work) {
    Topic before = topic;
    try {
      return with_history(topic.key, work);
    } catch (const Error&) {
      topic = std::move(before);
      throw;
    }
  }

  /// A write to a read-only catalog would fail, and end the service to readers too.
  [[nodiscard]] bool is_read_only() const {
    return loop.disk().is_read_only(config.catalog_directory);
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
