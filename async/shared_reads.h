#pragma once

#include <runnel/reader_options.h>
#include <runnel/records.h>

#include <any>
#include <variant>

#include "async/batch_search.h"
#include "async/memory_budget.h"
#include "async/shared_by_key.h"
#include "stream/base/buffer.h"

namespace runnel::async {

/// What was read of a stretch: its records and the gaps between them, in order. Empty batches are
/// left out, so it may have no part at all.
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
  using Wanted = Stretch;

  SharedReads(Connection& connection, MemoryBudget& budget)
      : connection_{connection}, budget_{budget} {}

  /// Reads a stretch, or less of it if memory is short. It stops before a batch that cannot be
  /// read, and throws if that is the first. `located` is what locate() gave for it, if anything.
  Async<std::shared_ptr<const Fetched>> fetch(const KnownTopic& topic, const Wanted& wanted);
  Async<std::shared_ptr<const Fetched>> fetch(const KnownTopic& topic, const Wanted& wanted,
                                              Notifications located);
  /// Finds several stretches at once, which saves each fetch() a request of its own.
  Async<std::vector<Notifications>> locate(const KnownTopic& topic, std::vector<Wanted> wanted);

 private:
  class Load;
  struct Locating;
  /// A stretch, and the first offset in it that its caller knows not to be deleted. So a caller
  /// that has heard of a deletion does not share in what was begun before it.
  using Key = std::pair<Wanted, Offset>;

  static Key key_of(const KnownTopic& topic, const Wanted& wanted);

  Connection& connection_;
  MemoryBudget& budget_;
  /// It keeps no spare memory, which the budget would not count.
  const std::shared_ptr<BufferPool> pool_ = std::make_shared<BufferPool>(0);
  /// Both are by the topic's key too.
  SharedByKey<std::pair<std::uint64_t, Key>, Load> loads_;
  SharedByKey<std::pair<std::uint64_t, std::vector<Key>>, Locating> locatings_;
};

}  // namespace runnel::async
