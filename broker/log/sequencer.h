#pragma once

#include "broker/log/writers.h"

namespace runnel::broker {

/// Puts flushes in order and gives their records offsets and times.
class Sequencer {
 public:
  Sequencer(Context& context, Topics& topics, Writers& writers);

  /// The first answer to a flush that is already committed. Nothing for a new one.
  std::optional<std::vector<Offset>> earlier_answer(ClientId client, const wire::FlushT& flush);
  /// Throws unless `flush` is its writer's next and continues its segment. Changes nothing.
  void check(ClientId client, const wire::FlushT& flush);
  /// Commits a flush that check() has passed. Returns each extent's first offset.
  std::vector<Offset> commit(ClientId client, const wire::FlushT& flush, Timestamp now);

  /// Looks for times that a wrong clock has put in the future.
  void tick();

 private:
  void check_written(const Topic& topic, SegmentId segment, const format::Extent& last);
  /// Brings some of the topic's commit times down to now.
  void correct_times(TopicKey key);
  void reserve_offsets(Topic& topic, Offset needed) const;

  Context& context_;
  Topics& topics_;
  Writers& writers_;
  /// Kept open until the next tick.
  std::pair<SegmentId, std::shared_ptr<File>> last_checked_;
  Timestamp latest_{};
  Chore<TopicKey> corrections_{context_.scheduler, [this](TopicKey key) { correct_times(key); }};
};

}  // namespace runnel::broker
