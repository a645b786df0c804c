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
  [[nodiscard]] bool has_times_to_correct() const { return !ahead_.empty(); }
  /// Brings some of one topic's down to now, and returns that topic if it still exists.
  Topic* correct_times();

 private:
  void check_written(const Topic& topic, SegmentId segment, const format::Extent& last);
  void reserve_offsets(Topic& topic, Offset needed);

  Context& context_;
  Topics& topics_;
  Writers& writers_;
  /// Kept open until the next tick.
  std::pair<SegmentId, std::shared_ptr<File>> last_checked_;
  Timestamp latest_{};
  std::set<TopicKey> ahead_;
};

}  // namespace runnel::broker
