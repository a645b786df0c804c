#pragma once

#include "consumer/engine/partition_state.h"

// How a group member's partitions turn into stored positions and hand-overs. No I/O.
namespace runnel::consumer {

/// A position on its way to the broker.
struct PartitionMove {
  std::shared_ptr<PartitionState> state;
  Offset to = 0;
  bool release = false;

  [[nodiscard]] wire::Move to_wire() const;
  /// The broker has stored it.
  void confirm() const;
};

/// The application asks for `position` to be stored.
void acknowledge(PartitionState& state, Offset position);

/// Whether the application may be given more from this partition. A partition that is wanted back
/// stops, unless it waits for a first manual ack, which may only come after more records.
bool is_open(const PartitionState& state, AckMode mode);

/// Whether the partition is wanted back, and all that the application had from it is accounted for.
bool can_release(const PartitionState& state, AckMode mode);

Error eviction(const PartitionState& state, std::string_view group);

}  // namespace runnel::consumer
