#pragma once

#include "async/clients.h"

namespace runnel::kafka {

/// Turns stored records into Kafka's batches, and keeps those for a moment, so that several
/// consumers cost about what one does.
class BatchCache {
 public:
  /// One of Kafka's batches. It has all records from `first` up to `end`.
  struct Entry {
    Offset first = 0;
    Offset end = 0;
    std::string bytes;
    async::MemoryBudget::Share share;
  };
  struct Wanted {
    std::uint32_t partition = 0;
    Offset offset = 0;
    /// The partition goes at least this far.
    Offset end = 0;
    /// About so much will be asked for next.
    std::size_t bytes = 0;
    bool may_start_earlier = false;
  };
  /// The batch is null if there is no record before `end`.
  struct Found {
    std::shared_ptr<const Entry> batch;
    Offset end = 0;
  };

  explicit BatchCache(async::Clients& clients) : clients_{clients} {}

  /// What find() reads if it does not have the batch.
  static async::Stretch stretch_for(const Wanted& wanted);
  [[nodiscard]] bool has(const KnownTopic& topic, const Wanted& wanted) const {
    return look_up(source_of(topic, wanted.partition), wanted) != nullptr;
  }
  /// `located` says where that stretch is, or is empty. Throws Refusal if the offset has been
  /// deleted.
  Async<Found> find(const KnownTopic& topic, const Wanted& wanted, async::Notifications located);
  Async<Found> find(const KnownTopic& topic, const Wanted& wanted) {
    return find(topic, wanted, {});
  }
  /// Keeps a batch that has just been committed, so that it need not be read.
  void offer(const KnownTopic& topic, std::uint32_t partition, Offset first, Offset end,
             std::string bytes);
  /// Drops the batches that were already there at the last call.
  void sweep();

 private:
  /// The topic's key, a number that changes with each compaction, and the partition.
  using Source = std::tuple<std::uint64_t, std::uint64_t, std::uint32_t>;
  using Entries = std::map<std::pair<Source, Offset>, std::shared_ptr<const Entry>>;

  static Source source_of(const KnownTopic& topic, std::uint32_t partition);
  [[nodiscard]] std::shared_ptr<const Entry> look_up(const Source& source,
                                                     const Wanted& wanted) const;
  Found convert(const Source& source, Offset first, const async::Fetched& fetched);
  std::shared_ptr<const Entry> keep(const Source& source, Offset first, Offset end,
                                    std::string bytes);
  void drop_oldest();

  async::Clients& clients_;
  Entries entries_;
  std::deque<Entries::iterator> by_age_;
  std::size_t bytes_ = 0;
  /// So many of the oldest go with the next sweep.
  std::size_t old_ = 0;
};

}  // namespace runnel::kafka
