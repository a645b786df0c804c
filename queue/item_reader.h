#pragma once

#include "async/clients.h"

namespace runnel::queue {

/// An item's record, with the stretch of its topic that keeps it in memory.
struct StoredItem {
  std::shared_ptr<const async::Fetched> memory;
  const char* record = nullptr;

  [[nodiscard]] format::StoredRecord fields() const { return format::decode_record(record); }
};

/// Reads single items. It keeps the last stretch of a few queues for a moment, since a batch of
/// thousands of items is often taken one by one.
class ItemReader {
 public:
  /// What was read last of one topic.
  struct Stretch {
    std::shared_ptr<const async::Fetched> fetched;
    /// The rest of the batch of the item that was found last, from that item on.
    Batch cursor{};

    std::optional<StoredItem> find(Offset item);
  };

  explicit ItemReader(async::Clients& clients) : clients_{clients} {}

  /// Nothing if the item has been deleted. It looks in `last` first, and leaves there what it has
  /// read, which is up to `ahead` items.
  Async<std::optional<StoredItem>> read(const KnownTopic& topic, Offset item, std::size_t ahead,
                                        Stretch& last);

 private:
  using Kept = std::map<std::uint64_t, Stretch>;
  struct Loading {
    async::WaitList ended;
    bool is_under_way = false;
  };

  std::optional<StoredItem> find_kept(std::uint64_t topic, Offset item);
  void keep(std::uint64_t topic, const Stretch& stretch);

  async::Clients& clients_;
  /// By the topic's key.
  std::shared_ptr<Kept> kept_ = std::make_shared<Kept>();
  async::SharedByKey<std::uint64_t, Loading> loadings_;
};

}  // namespace runnel::queue
