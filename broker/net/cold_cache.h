#pragma once

#include <list>

#include "broker/common/config.h"
#include "stream/io/segments.h"

namespace runnel::broker {

/// Serves cold segments from blocks in memory, and fetches ahead of those who read them in order.
/// A read never waits for the cold store: it fails with not_fetched, and await() then does. It is
/// used on the relay's loop, and must outlive that loop's last task.
class ColdCache final : public SegmentSource {
 public:
  ColdCache(const Config& config, EventLoop& loop);

  void read(const SegmentName& name, FilePosition position, std::span<char> bytes, bool afresh,
            ReadDone done) override;
  void await(const SegmentName& name, FilePosition position, std::size_t bytes, bool may_wait,
             DiskDone done) override;
  [[nodiscard]] bool is_known_to_have(SegmentId segment) const override {
    return cold_.index.find(segment).has_value();
  }
  void tick();

 private:
  /// A segment, and the block's number in it.
  using Key = std::pair<SegmentId, std::uint64_t>;
  struct Waiter {
    Instant since;
    DiskDone done;
  };
  struct Block {
    ColdObject object;
    /// Null until it has been given room.
    std::shared_ptr<Buffer> bytes;
    bool is_ready = false;
    bool was_read = false;
    bool is_ahead = false;
    bool is_polled = false;
    /// When it was wanted, had come or was last read.
    Instant touched;
    std::vector<Waiter> waiters;
    std::optional<Error> damage;
  };

  [[nodiscard]] std::pair<std::uint64_t, std::uint64_t> blocks_of(const ColdObject& object,
                                                                  FilePosition position,
                                                                  std::size_t bytes) const;
  Result<std::size_t> copy_out(const ColdObject& object, FilePosition position,
                               std::span<char> bytes);
  Block& want(const ColdObject& object, std::uint64_t number);
  void note_read(const Key& key, Block& block);
  void fetch_ahead(ColdObject object, std::uint64_t number, std::size_t count);
  bool make_room();
  void start_wanted();
  void start(const Key& key, Block& block);
  void finish(const Key& key, const Result<>& fetched);
  void drop(const std::function<bool(const Key&, const Block&)>& chosen);

  EventLoop& loop_;
  ColdStore& cold_;
  const std::uint64_t block_bytes_;
  const std::size_t capacity_;
  const std::size_t most_ahead_;
  std::shared_ptr<BufferPool> pool_;
  std::map<Key, Block> blocks_;
  /// Those that wait for room, oldest first.
  std::list<Key> wanted_;
};

}  // namespace runnel::broker
