#pragma once

#include "broker/log/collector.h"
#include "broker/log/store_cap.h"
#include "broker/rewriting/planning.h"

namespace runnel::broker {

/// What to tell the operator of a topic that has_damage().
Error gone_around_damage(const Topic& topic);

/// Merges and compacts topics, one at a time. A helper thread copies a stretch of flushes into a
/// new segment, and one transaction then puts the copy in its place. A crash before that leaves
/// only a draft, which the next start deletes.
class Rewriter {
 public:
  Rewriter(Context& context, Topics& topics, Writers& writers, Collector& collector,
           ColdObjects& objects, const StoreCap& cap);

  /// Drops the topic's work that is under way, because its flushes or settings have changed.
  void start_over(const Topic& topic);
  /// Has the flushes below `goal` rewritten at once. Returns whether they are, or throws why not.
  /// The first call has damaged flushes tried again.
  bool hurry(Topic& topic, FlushIndex goal, bool first_call);
  /// Returns whether the flushes below `goal` are as merged as they will get. If not, it has those
  /// below `limit` merged soon.
  bool has_merged(const Topic& topic, FlushIndex goal, FlushIndex limit);
  [[nodiscard]] bool is_idle() const { return !work_ && !looks_.has_due_work(); }
  /// As BrokerStats::rewriting_trouble.
  [[nodiscard]] std::string trouble() const;

 private:
  /// What others wait for in a topic.
  struct Wish {
    /// A client has asked for the flushes below it to be rewritten.
    FlushIndex goal = 0;
    /// Why that has failed, until the client has been told.
    std::optional<Error> failure;
    /// The flushes below it are about to go cold.
    FlushIndex merge_limit = 0;
  };
  /// A compaction first maps the keys of new flushes, and then copies all up to their end. Last it
  /// sweeps: it copies what is left in each object that has replaced records, so that it can go.
  /// If the map of keys fills up, the pass ends there, and the next pass goes on.
  struct Pass {
    std::shared_ptr<KeyMap> keys = std::make_shared<KeyMap>();
    FlushIndex mapped = 0;
    FlushIndex map_limit = 0;
    std::vector<Offset> mapped_ends;
    FlushIndex copied = 0;
    FlushIndex tombstones_before = 0;
    bool has_tombstones = false;
    /// Its next stretch has cold flushes, and the last copy has yet to leave the disk.
    bool awaits_uploads = false;
    /// The end of the flushes of the object that is being swept.
    std::optional<FlushIndex> sweep_end;
    std::set<SegmentId> swept;
    /// It has found a flush repaired, whose keys no pass has seen. So another must follow.
    bool found_repair = false;
  };
  struct Work {
    TopicKey topic{};
    bool is_asked_for = false;
    std::optional<Pass> pass;
    /// A stretch waits here for its draft to be committed.
    std::optional<Stretch> planned;
    std::optional<SegmentId> draft;
    std::shared_ptr<SegmentCopy> copy;
    bool is_void = false;
  };

  void look_later(const Topic& topic);
  void forget(const Topic& topic);
  /// Whether work that nobody has asked for must wait.
  [[nodiscard]] bool must_wait() const;
  bool has_reached(const Topic& topic, FlushIndex goal);

  void look(TopicKey key);
  void step();
  void begin(Topic& topic);
  std::optional<Pass> plan_pass(const Topic& topic, bool is_asked_for);
  void begin_merge(Topic& topic, bool is_asked_for);
  void advance(Topic& topic);
  void advance_pass(Topic& topic, Pass& pass);
  void map_keys(Topic& topic, const Pass& pass);
  bool begin_sweep(const Topic& topic, Pass& pass);
  void finish_pass(Topic& topic, const Pass& pass);
  void plan_copy(Topic& topic, Stretch stretch);
  void require_room(const Topic& topic, const SegmentCopy& copy) const;
  bool can_stay_cold(const SegmentCopy& copy);
  void note_damage(Topic& topic, const KnownDamage& found);
  void note_sound(Topic& topic, const Stretch& stretch);
  void swap_in(Topic& topic);
  void pass_copied(Work& work);
  void end_copy();
  void end_work();
  void fail(Topic& topic, const Error& error);
  /// Runs `work`, which may throw, on a helper thread, and `then` if it has not.
  void on_helper(Task work, Task then);

  Context& context_;
  Topics& topics_;
  Writers& writers_;
  Collector& collector_;
  ColdObjects& objects_;
  const StoreCap& cap_;
  /// A look decides whether a topic needs work, and begins it. The steps then carry that out.
  Chore<TopicKey> looks_;
  Chore<> steps_;
  std::unordered_map<TopicKey, Wish> wishes_;
  /// The topics that have had damage.
  std::set<TopicKey> damaged_;
  std::optional<Work> work_;
  /// The work waits for the helper thread, or for the sync of its draft.
  bool is_waiting_ = false;
};

}  // namespace runnel::broker
