#pragma once

#include "producer/engine/writer_cache.h"
#include "tests/sim/actor.h"

namespace runnel::sim {

/// Works as a gateway does: it writes to several topics through a cache that is too small for them,
/// and reads at any offset with no subscription.
class GatewayActor final : public Actor {
 public:
  /// The topics must not be deleted, since the cache would make them again.
  GatewayActor(World& home, const std::vector<History*>& topics);

  void write(std::uint64_t more) override { unwritten_ += more / 4; }
  [[nodiscard]] bool idle() const override;

 private:
  struct Sent {
    producer::WriterCache::Writer writer;
    std::uint64_t number;
    std::future<RecordPosition> position;
  };
  struct Target {
    History* history;
    /// One source of records, which stay in order through all the writers that the cache gives it.
    std::size_t source;
    bool opening = false;
    std::deque<Sent> sent{};
  };

  bool act() override;
  void send(Target& target, const producer::WriterCache::Writer& writer);
  void collect(Target& target);
  void fetch(History& topic);
  void read(History& topic, const Batch& wanted, const wire::Notification& item);

  std::deque<Target> targets_;
  std::shared_ptr<producer::WriterCache> cache_;
  std::uint64_t unwritten_ = 0;
};

}  // namespace runnel::sim
