#include "gateway/udp/datagram_store.h"

#include <algorithm>

#include "stream/base/descriptor.h"

namespace runnel::gateway {
namespace {

constexpr std::size_t max_gathered_bytes = 64_MiB;
constexpr std::size_t bytes_per_topic = 512;
constexpr std::uint64_t writer_buffer_bytes = 64_KiB;
constexpr auto idle_writer_time = 60s;
constexpr auto longest_pause = 250ms;

}  // namespace

DatagramStore::DatagramStore(std::shared_ptr<Client> client, UdpTally& tally)
    : tally_{tally},
      max_writers_{std::clamp<std::size_t>(open_file_limit() / 2, 1, 2048)},
      publisher_{std::move(client),
                 {max_writers_,
                  idle_writer_time,
                  {.flush_interval = 1h, .buffer_bytes = writer_buffer_bytes}}},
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
    arrived_.wait(lock, stop, [this] { return !gathered_.empty(); });
    Batches batches = std::exchange(gathered_, {});
    gathered_bytes_ = 0;
    lock.unlock();
    const Clock::time_point start = Clock::now();
    store(std::move(batches));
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
      if (const auto current = next++; publisher_.cache().find(current->first))
        round.insert(batches.extract(current));
    }
    if (round.empty()) {
      while (!batches.empty() && round.size() < max_writers_)
        round.insert(batches.extract(batches.begin()));
    }
    for (const auto& [topic, batch] : commit(commit(std::move(round))))
      tally_.lost(&UdpCounts::dropped, batch.sizes.size(), "their topic was deleted");
  }
}

DatagramStore::Batches DatagramStore::commit(Batches batches) {
  struct Write {
    producer::WriterCache::Writer writer;
    std::uint64_t committed_before = 0;
    std::shared_future<void> done;
  };
  std::map<std::string_view, Write> writes;
  Batches orphans;
  const auto for_each_batch = [&](const auto& step) {
    for (auto next = batches.begin(); next != batches.end();) {
      const auto current = next++;
      Write& write = writes[current->first];
      try {
        step(write, current->first, current->second);
      } catch (const Error& error) {
        // A large batch is committed in parts, so some of it may be stored despite the error.
        const std::uint64_t stored =
            write.writer ? write.writer->write_buffer().committed_records() - write.committed_before
                         : 0;
        if (write.writer) publisher_.cache().drop(write.writer, error);
        writes.erase(current->first);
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
  for_each_batch([this](Write& write, const std::string& topic, const Batch& batch) {
    write.writer = publisher_.writer_of(topic);
    producer::WriteBuffer& write_buffer = write.writer->write_buffer();
    write.committed_before = write_buffer.committed_records();
    std::string_view rest = batch.bytes;
    for (const std::uint32_t size : batch.sizes) {
      write_buffer.write({.value = rest.substr(0, size)}, producer::WhenFull::wait);
      rest.remove_prefix(size);
    }
    write.done = write_buffer.commit();
  });
  for_each_batch([this](const Write& write, const std::string&, const Batch& batch) {
    write.done.get();
    tally_.stored(batch.sizes.size());
  });
  return orphans;
}

}  // namespace runnel::gateway
