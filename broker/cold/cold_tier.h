#pragma once

#include "broker/cold/janitor.h"
#include "broker/cold/mover.h"
#include "broker/log/collector.h"

namespace runnel::broker {

/// The chores of a broker that has a cold store, and whether that store works.
class ColdTier {
 public:
  ColdTier(Context& context, Topics& topics, Writers& writers, ColdObjects& objects,
           const Collector& collector)
      : context_{context},
        objects_{objects},
        collector_{collector},
        claims_{context, objects, [this] { janitor_.wake(); }},
        janitor_{context, objects, claims_},
        mover_{context, topics,   writers,
               objects, janitor_, [this] { return !probe_failure_ || cold_.failed_read(); }} {}

  /// Whether segments of the topic are on their way out. Throws if they are stuck on the disk.
  bool awaits_uploads(const Topic& topic);
  /// Whether objects of the topic wait to be deleted, apart from those that a copy of the store
  /// needs. They are known once the Collector has no files to free. Throws if the cold store fails.
  [[nodiscard]] bool awaits_deletions(const Topic& topic) const;
  /// Has the topic's released objects deleted at once, or as soon as the copies of the store have
  /// had their time to answer after a start or an outage.
  void hurry_deletions(const Topic& topic) { claims_.hurry(topic.key); }
  [[nodiscard]] wire::ColdStatsT stats() const;

  void tick();
  /// For a clean stop. It commits.
  void close() { claims_.close(); }

 private:
  void probe();
  void probed(const std::string& key, std::optional<Error> failure, bool had_failed);
  [[nodiscard]] std::optional<Error> trouble() const;
  [[nodiscard]] std::optional<Error> obstacle_to_deletions() const;

  Context& context_;
  ColdStore& cold_ = *context_.config.cold;
  ColdObjects& objects_;
  const Collector& collector_;
  ClaimKeeper claims_;
  Janitor janitor_;
  Mover mover_;
  std::optional<Error> probe_failure_;
  bool was_slow_ = false;
  bool is_probing_ = false;
  /// The ticks since the last probe began.
  std::int64_t ticks_ = INT32_MAX;
};

}  // namespace runnel::broker
