#pragma once

#include "broker/writers.h"

namespace runnel::broker {

/// Puts flushes in order and gives their records offsets.
class Sequencer {
 public:
  Sequencer(Context& context, Topics& topics, Writers& writers)
      : context_{context}, topics_{topics}, writers_{writers} {}

  /// The first answer to a flush that is already committed. Nothing for a new one.
  std::optional<std::vector<Offset>> earlier_answer(ClientId client, const wire::FlushT& flush);
  /// Throws unless `flush` is its writer's next and continues its segment. Changes nothing.
  void check(ClientId client, const wire::FlushT& flush);
  /// Commits a flush that check() has passed. Returns each extent's first offset.
  std::vector<Offset> commit(ClientId client, const wire::FlushT& flush, Timestamp now);

 private:
  void reserve_offsets(Topic& topic, Offset needed);

  Context& context_;
  Topics& topics_;
  Writers& writers_;
};

}  // namespace runnel::broker
