#pragma once

#include "broker/catalog.h"
#include "broker/grants.h"
#include "broker/thresholds.h"
#include "stream/event_loop.h"
#include "stream/messages.h"

namespace runnel::broker {

struct Config {
  std::filesystem::path data_directory;
  std::filesystem::path catalog_directory;
  std::string token;
  std::string run_id;
  /// Changes when the machine starts, which is when unsynced bytes can have been lost.
  std::string boot_id;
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

/// What every part of the store works with.
struct Context {
  const Config& config;
  EventLoop& loop;
  Catalog& catalog;
  Rounds& rounds;
  Grants& grants;

  [[nodiscard]] std::filesystem::path path_of(const Topic& topic, SegmentId segment) const {
    return format::segment_path(config.data_directory, topic.id, segment);
  }
};

}  // namespace runnel::broker
