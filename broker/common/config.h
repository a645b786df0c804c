#pragma once

#include <runnel/broker_server.h>

#include "broker/common/cold_store.h"
#include "broker/common/journal.h"
#include "broker/common/segment_files.h"
#include "broker/common/thresholds.h"
#include "broker/common/witness.h"
#include "stream/io/event_loop.h"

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
  TopicSettings topic_defaults{};
  bool auto_create = true;
  /// 0 is no cap.
  std::uint64_t max_bytes = 0;
  bool log_changes = false;
  /// Null if the broker has no cold store.
  std::shared_ptr<ColdStore> cold{};
  /// Whether a broker with this run id has served the store before. It may be empty.
  std::function<bool(std::string_view)> has_had_run{};

  /// The SQL of migrations that follow the catalog's own. The simulation plays a later version of
  /// Runnel with them.
  std::vector<std::string> later_migrations{};

  /// The rest is for a broker that has a journal.
  std::shared_ptr<Journal> journal{};
  /// Whether this broker may start an empty journal from its own catalog.
  bool has_the_catalog = true;
  /// Runs at the start of each term, and sets the token and the run id.
  std::function<void(Config&)> claim_directory{};
  std::function<void(const Standing&)> report_standing{};

  /// How often periodic work runs. Time-outs count these ticks rather than read a clock, so a
  /// stall of the broker is not held against its clients.
  [[nodiscard]] Duration tick() const {
    return std::min<Duration>(session_timeout / 8, std::chrono::seconds{1});
  }
  [[nodiscard]] std::int64_t ticks_per_session() const { return session_timeout / tick(); }
  /// These may wait for the cold store, so the broker's own thread must not read through them.
  [[nodiscard]] SegmentFiles segment_files(Disk& disk) const {
    return {disk, data_directory, objects_in(cold.get(), thresholds.cold_block_bytes)};
  }
};

}  // namespace runnel::broker
