#include "gateway/datagram_store.h"

#include <sys/resource.h>

#include <algorithm>

namespace runnel::gateway {
namespace {

constexpr std::size_t max_gathered_bytes = 64_MiB;
constexpr std::size_t bytes_per_topic = 512;
constexpr std::uint64_t writer_buffer_bytes = 64_KiB;
constexpr auto idle_writer_time = 60s;
constexpr auto longest_pause = 250ms;

// Each holds a file open.
std::size_t affordable_writers() {
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  return std::clamp<std::size_t>(files.rlim_cur / 2, 1, 2048);
}

}  // namespace

DatagramStore::DatagramStore(Producer producer, UdpTally& tally)
    : producer_{std::move(producer)},
      tally_{tally},
      max_writers_{affordable_writers()},
      thread_{[this](const std::stop_token& stop) { run(stop); }} {}

void DatagramStore::add(std::string_view topic, std::string_view payload) {
  std::unique_lock lock{mutex_};
  auto batch = gathered_.find(topic);
  const std::size_t cost =
      payload.size() + sizeof(std::uint32_t) + (batch == gathered_.end() ? bytes_per_topic : 0);
  if (gathered_bytes_ + cost > max_gathered_bytes)
    return tally_.lost(&UdpCounts::dropped, 1, "they arrive faster than they can be stored");
  if (batch == gathered_.end()) batch = gathered_.emplace(topic, Batch{}).first;
  batch->second.bytes += payload;
  batch->second.sizes.push_back(static_cast<std::uint32_t>(payload.size()));
  const bool first = std::exchange(gathered_bytes_, gathered_bytes_ + cost) == 0;
  lock.unlock();
  if (first) arrived_.notify_one();
}

void DatagramStore::run(const std::stop_token& stop) {
  std::unique_lock lock{mutex_};
  while (!stop.stop_requested() || !gathered_.empty()) {
    arrived_.wait_for(lock, stop, idle_writer_time, [this] { return !gathered_.empty(); });
    Batches batches = std::exchange(gathered_, {});
    gathered_bytes_ = 0;
    lock.unlock();
    const Clock::time_point start = Clock::now();
    store(std::move(batches));
    close_all_but(max_writers_, start - idle_writer_time);
    lock.lock();
    // A round costs a sync for each topic. Resting as long again makes the batches larger, and
    // leaves the processor to the thread that empties the socket.
    if (gathered_bytes_ < max_gathered_bytes / 16) {
      arrived_.wait_for(lock, stop, std::min<Clock::duration>(Clock::now() - start, longest_pause),
                        [] { return false; });
    }
  }
}

void DatagramStore::store(Batches batches) {
  while (!batches.empty()) {
    // Those that have a writer go first, so that none is closed just before it is needed.
    Batches round;
    for (auto next = batches.begin(); next != batches.end();) {
      if (const auto current = next++; writers_.contains(current->first))
        round.insert(batches.extract(current));
    }
    if (round.empty()) {
      while (!batches.empty() && round.size() < max_writers_)
        round.insert(batches.extract(batches.begin()));
      close_all_but(max_writers_ - round.size(), {});
    }
    for (const auto& [topic, batch] : commit(commit(std::move(round))))
      tally_.lost(&UdpCounts::dropped, batch.sizes.size(), "their topic was deleted");
  }
}

DatagramStore::Batches DatagramStore::commit(Batches batches) {
  Batches orphans;
  const auto for_each_batch = [&](const auto& step) {
    for (auto next = batches.begin(); next != batches.end();) {
      const auto current = next++;
      try {
        step(writer_of(current->first), current->second);
      } catch (const Error& error) {
        const auto open = writers_.find(current->first);
        // A large batch is committed in parts.
        const std::uint64_t stored = open == writers_.end() ? 0 : open->second.newly_committed();
        writers_.erase(current->first);
        auto failed = batches.extract(current);
        if (error.code() == ErrorCode::topic_deleted) {
          orphans.insert(std::move(failed));
        } else {
          tally_.stored(stored);
          tally_.lost(&UdpCounts::dropped, failed.mapped().sizes.size() - stored, error.what());
        }
      }
    }
  };
  for_each_batch([](Open& open, const Batch& batch) {
    std::string_view rest = batch.bytes;
    for (const std::uint32_t size : batch.sizes) {
      open.writer.write_record(rest.substr(0, size));
      rest.remove_prefix(size);
    }
    open.writer.commit_async();
  });
  for_each_batch([this](Open& open, const Batch&) {
    open.writer.commit();
    tally_.stored(open.newly_committed());
  });
  return orphans;
}

DatagramStore::Open& DatagramStore::writer_of(const std::string& topic) {
  auto found = writers_.find(topic);
  if (found == writers_.end()) {
    const WriterOptions options{.flush_interval = 1h, .buffer_bytes = writer_buffer_bytes};
    found = writers_.emplace(topic, Open{producer_.create_topic(topic, options)}).first;
  }
  found->second.last_use = Clock::now();
  return found->second;
}

void DatagramStore::close_all_but(std::size_t keep, Clock::time_point used_since) {
  std::erase_if(writers_, [&](const auto& entry) { return entry.second.last_use < used_since; });
  while (writers_.size() > keep) {
    writers_.erase(std::ranges::min_element(
        writers_, {}, [](const auto& entry) { return entry.second.last_use; }));
  }
}

}  // namespace runnel::gateway
