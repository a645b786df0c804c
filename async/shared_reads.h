#pragma once

#include <runnel/reader_options.h>
#include <runnel/records.h>

#include <any>

#include "async/memory_budget.h"
#include "async/shared_by_key.h"
#include "consumer/engine/notified_batch.h"
#include "stream/protocol/connection.h"

namespace runnel::async {

/// A stretch of one partition: its records and the gaps between them, in order. No batch is
/// empty, so it may have no part at all.
struct Fetched {
  std::vector<std::variant<Batch, Gap>> parts;
  Offset end_offset = 0;
  std::size_t bytes = 0;
  /// Records before this may have taken the place of those that compaction has removed here.
  Offset compacted_up_to = 0;
  /// What the first reader has made of it for its client, which the others may send too.
  mutable std::any rendered;
};

/// Reads at any offset, with no subscription and without blocking. Those who want the same stretch
/// at the same time share one read and its memory.
class SharedReads {
 public:
  struct Wanted {
    std::uint32_t partition = 0;
    Offset first = 0;
    /// The partition is known to go this far, which is past `first`.
    Offset end = 0;
    /// It stops with the batch that reaches either of these, or sooner if memory is short.
    std::size_t records = 0;
    std::size_t bytes = 0;
    consumer::EventWindow window{};
    /// Otherwise a cold batch that has yet to be fetched fails with not_fetched.
    bool may_wait_for_cold = true;

    auto operator<=>(const Wanted&) const = default;
  };

  SharedReads(Connection& connection, MemoryBudget& budget)
      : connection_{connection}, budget_{budget} {}

  /// It stops before a batch that cannot be read, and throws if that is the first.
  Async<std::shared_ptr<const Fetched>> fetch(const KnownTopic& topic, const Wanted& wanted);
  /// When the next batch from `offset` on was committed, if it is in the cold store.
  Async<std::optional<Timestamp>> time_if_cold(const KnownTopic& topic, std::uint32_t partition,
                                               Offset offset);

 private:
  class Load;

  Connection& connection_;
  MemoryBudget& budget_;
  /// By the topic's key and first offset too, so that a caller that knows of a deletion does not
  /// get what was read before it.
  SharedByKey<std::tuple<std::uint64_t, Offset, Wanted>, Load> loads_;
};

}  // namespace runnel::async
