#pragma once

#include <runnel/producer.h>

#include <condition_variable>
#include <map>
#include <thread>
#include <utility>

#include "gateway/udp_tally.h"

namespace runnel::gateway {

/// Gathers payloads by topic, so that the socket is never kept waiting, and commits them in rounds
/// on a thread of its own.
class DatagramStore {
 public:
  DatagramStore(Producer producer, UdpTally& tally);

  /// Counts the payload as dropped if there is no room.
  void add(std::string_view topic, std::string_view payload);

 private:
  using Clock = std::chrono::steady_clock;
  struct Batch {
    std::string bytes;
    std::vector<std::uint32_t> sizes;
  };
  using Batches = std::map<std::string, Batch, std::less<>>;
  struct Open {
    StreamWriter writer;
    Clock::time_point last_use;
    std::uint64_t counted = 0;

    /// How many records were committed since the last call.
    std::uint64_t newly_committed() {
      const std::uint64_t before = std::exchange(counted, writer.committed_records());
      return counted - before;
    }
  };

  void run(const std::stop_token& stop);
  void store(Batches batches);
  /// Returns the batches whose topic was deleted under its writer.
  Batches commit(Batches batches);
  Open& writer_of(const std::string& topic);
  void close_all_but(std::size_t keep, Clock::time_point used_since);

  Producer producer_;
  UdpTally& tally_;
  const std::size_t max_writers_;
  std::map<std::string, Open> writers_;

  std::mutex mutex_;
  std::condition_variable_any arrived_;
  Batches gathered_;
  std::size_t gathered_bytes_ = 0;
  std::jthread thread_;
};

}  // namespace runnel::gateway
