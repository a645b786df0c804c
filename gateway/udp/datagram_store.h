#pragma once

#include <condition_variable>
#include <map>
#include <thread>
#include <utility>

#include "gateway/udp/udp_tally.h"
#include "producer/publisher.h"

namespace runnel::gateway {

/// Gathers payloads by topic, so that the socket is never kept waiting, and commits them in rounds
/// on a thread of its own.
class DatagramStore {
 public:
  DatagramStore(std::shared_ptr<Client> client, UdpTally& tally);

  /// Counts the payload as dropped if there is no room.
  void add(std::string_view topic, std::string_view payload);

 private:
  using Clock = std::chrono::steady_clock;
  struct Batch {
    std::string bytes;
    std::vector<std::uint32_t> sizes;
  };
  using Batches = std::map<std::string, Batch, std::less<>>;

  void run(const std::stop_token& stop);
  void store(Batches batches);
  /// Returns the batches whose topic was deleted under its writer.
  Batches commit(Batches batches);

  UdpTally& tally_;
  const std::size_t max_writers_;
  producer::Publisher publisher_;

  std::mutex mutex_;
  std::condition_variable_any arrived_;
  Batches gathered_;
  std::size_t gathered_bytes_ = 0;
  std::jthread thread_;
};

}  // namespace runnel::gateway
