#pragma once

#include <deque>

#include "consumer/engine/notified_batch.h"
#include "stream/base/buffer.h"
#include "stream/protocol/connection.h"

namespace runnel::consumer {

/// Reads notified batches from their segments and checks them, for every kind of reader. Batches
/// that are neighbours in a file share a read. It reads again if the bytes were spoiled in a
/// writer's ring, or have not yet arrived from another host. If they may have moved, only the
/// broker can help: see NotifiedBatch::is_worth_asking_again(). It is used on the loop.
class Loader : public std::enable_shared_from_this<Loader> {
 public:
  struct Options {
    /// This also bounds the files that are open.
    std::size_t reads_at_once = 0;
    /// Whether large reads are widened to whole blocks, so that they can bypass the page cache.
    /// The kernel then reads nothing ahead, so that suits only a caller that does.
    bool may_bypass_cache = false;
    EventWindow window{};
  };
  struct Order {
    /// Its notification must be of a batch. Loading fills in its records, or its failure.
    NotifiedBatch wanted;
    Uuid topic;
    /// The batch could not be read before, and the broker has named the same place again.
    bool is_confirmed = false;
    /// For the caller to recognise the order by.
    std::size_t index = 0;
  };
  using Loaded = std::function<void(std::span<Order> orders)>;

  Loader(Connection& connection, const Options& options, std::shared_ptr<BufferPool> pool)
      : connection_{connection}, options_{options}, pool_{std::move(pool)} {}

  /// `loaded` gets each order back once, some at a time and in any sequence. It never runs inside
  /// this call, nor after the loader has ended.
  void load(std::vector<Order> orders, const Loaded& loaded);

 private:
  struct Read;

  std::shared_ptr<const std::filesystem::path> path_of(const SegmentName& segment);
  void start_waiting();
  void start(const std::shared_ptr<Read>& read);
  void on_filled(const std::shared_ptr<Read>& read, Result<std::size_t>& filled);
  [[nodiscard]] std::vector<Order> check(const Read& read, Result<std::size_t>& filled) const;
  [[nodiscard]] bool may_yet_appear(const Read& read, std::span<const Order> checked,
                                    bool is_missing) const;

  Connection& connection_;
  const Options options_;
  const std::shared_ptr<BufferPool> pool_;
  std::deque<std::shared_ptr<Read>> waiting_;
  std::size_t reads_under_way_ = 0;
  /// The last segment's path is kept, because making a path costs as much as a small read.
  SegmentId last_segment_{};
  std::shared_ptr<const std::filesystem::path> last_path_;
};

}  // namespace runnel::consumer
