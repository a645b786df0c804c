#pragma once

#include "broker/cold/janitor.h"
#include "broker/cold/mover.h"

namespace runnel::broker {

/// The chores of a broker that has a cold store, and whether that store works.
class ColdTier {
 public:
  ColdTier(Context& context, Topics& topics, Writers& writers, ColdObjects& objects,
           const Mover::Neighbours& neighbours)
      : context_{context},
        objects_{objects},
        mover_{context, topics, writers, objects, neighbours},
        janitor_{context, topics, objects, neighbours.needs_files} {}

  Mover& mover() { return mover_; }
  /// Whether segments of the topic are on their way out. Throws if they are stuck on the disk.
  bool awaits_uploads(const Topic& topic);
  [[nodiscard]] wire::ColdStatsT stats() const;

  void tick();
  /// What it and ColdObjects have changed must be committed. Returns whether it needs another
  /// round.
  bool step();

 private:
  void probe();
  [[nodiscard]] MaybeError trouble() const;

  Context& context_;
  ColdStore& cold_ = *context_.config.cold;
  ColdObjects& objects_;
  Mover mover_;
  Janitor janitor_;
  MaybeError probe_failure_;
  bool was_slow_ = false;
  bool is_probing_ = false;
  /// Since the last probe began.
  std::int64_t ticks_ = INT32_MAX;
};

}  // namespace runnel::broker
