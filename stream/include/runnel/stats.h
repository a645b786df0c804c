#pragma once

#include <runnel/client_options.h>
#include <runnel/format/ids.h>

#include <optional>
#include <vector>

namespace runnel {

struct ClientInfo {
  /// As GroupPartition::member has it.
  std::string id;
  std::string address;
  Access access = Access::direct;
  Timestamp connected_at;
  std::uint32_t writers = 0;
  std::uint32_t subscriptions = 0;
  std::string user;
  /// These three are what the client says of itself.
  std::string name;
  std::string host;
  std::uint32_t pid = 0;
};

inline constexpr std::array<std::chrono::microseconds, 12> commit_time_bounds{
    100us, 250us, 500us, 1ms, 2500us, 5ms, 10ms, 25ms, 100ms, 250ms, 1s, 5s};

struct ColdStats {
  /// s3://BUCKET/PREFIX
  std::string location;
  /// Why records cannot move there or be read from there. Empty if they can.
  std::string trouble;
  /// Those that hold records.
  std::uint64_t objects = 0;
  std::uint64_t uploaded_bytes = 0;
  /// The requests that have brought records back, and their bytes.
  std::uint64_t fetches = 0;
  std::uint64_t fetched_bytes = 0;
  std::uint64_t cached_bytes = 0;
};

/// The counts run from the broker's start.
struct BrokerStats {
  /// What is wrong with the store: a full disk, or damage in the catalog. Empty if nothing is.
  std::string trouble;
  /// Damaged records that merging or compaction has met, or a disk error that keeps stopping them.
  std::string rewriting_trouble;
  std::uint64_t connections = 0;
  /// At most 10,000 of them, oldest first.
  std::vector<ClientInfo> clients;

  /// How many commits took the broker up to each of commit_time_bounds, and then how many longer.
  std::vector<std::uint64_t> commits_by_time;
  std::chrono::nanoseconds commit_time{};

  std::uint64_t refused_requests = 0;
  std::uint64_t refused_connections = 0;
  std::uint64_t catalog_failures = 0;

  /// Of the data directory's file system, and 0 for a relayed client. A read-only one has none
  /// free.
  std::uint64_t disk_bytes = 0;
  std::uint64_t disk_free_bytes = 0;

  /// Nothing if the broker has no cold store, and no topic asks for one.
  std::optional<ColdStats> cold;
};

}  // namespace runnel
