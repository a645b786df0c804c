#pragma once

#include "broker/catalog.h"
#include "broker/commit_clock.h"
#include "broker/grants.h"
#include "broker/thresholds.h"
#include "broker/witness.h"
#include "stream/event_loop.h"
#include "stream/invariant.h"
#include "stream/messages.h"
#include "stream/rare_path.h"

namespace runnel::broker {

struct Config {
  std::filesystem::path data_directory;
  std::filesystem::path catalog_directory;
  std::string token;
  std::string run_id;
  Witness* witness = nullptr;
  Duration session_timeout{};
  std::size_t max_topics = 0;
  std::size_t max_groups = 0;
  std::size_t max_connections = 0;
  std::string sqlite_vfs{};
  bool shared_file_system = false;
  Thresholds thresholds{};

  /// How often periodic work runs. Time-outs count these ticks rather than read a clock, so a
  /// stall of the broker is not held against its clients.
  [[nodiscard]] Duration tick() const {
    return std::min<Duration>(session_timeout / 8, std::chrono::seconds{1});
  }
  [[nodiscard]] std::int64_t ticks_per_session() const { return session_timeout / tick(); }
};

/// The broker works in rounds: it handles all that has arrived, commits, and only then sends.
class Rounds {
 public:
  virtual ~Rounds() = default;

  /// Sends `message` once this round has committed.
  virtual void push(ClientId client, wire::Message message) = 0;
  /// Makes `done` part of a round when the disk calls it, or drops it if the store was reopened.
  virtual DiskDone in_round(DiskDone done) = 0;
  [[nodiscard]] virtual bool is_connected(ClientId client) const = 0;
};

/// What has been found damaged in the catalog. It outlasts a reopening of the store.
struct CatalogDamage {
  /// The latest.
  Status cause;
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
  Grants& grants;
  CommitClock& clock;
  CatalogDamage& damage;
  const Thresholds& thresholds = config.thresholds;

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

  [[nodiscard]] std::filesystem::path path_of(const Topic& topic, SegmentId segment) const {
    return format::segment_path(config.data_directory, topic.id, segment);
  }
};

}  // namespace runnel::broker
