#pragma once

#include "broker/cold/backoff.h"
#include "broker/cold/upload.h"
#include "broker/log/cold_objects.h"
#include "broker/log/writers.h"

namespace runnel::broker {

/// Seals the segments that are old enough, and has them uploaded and checked. It looks only at
/// topics where something may have come of age.
class Mover {
 public:
  struct Neighbours {
    /// As Rewriter::has_merged().
    std::function<bool(const Topic&, FlushIndex goal, FlushIndex limit)> has_merged;
    /// Whether all files must stay, as during a backup.
    std::function<bool()> needs_files;
  };

  Mover(Context& context, Topics& topics, Writers& writers, ColdObjects& objects,
        Neighbours neighbours);

  /// The topic has new flushes.
  void flushed(const Topic& topic);
  /// It has other settings, segments or times.
  void changed(const Topic& topic);
  /// The first that waits for nothing but its turn.
  std::optional<SegmentId> next_to_move(const Topic& topic);
  [[nodiscard]] MaybeError obstacle_to(SegmentId segment) const;
  [[nodiscard]] bool is_moving(const Topic& topic) const;
  void try_again_now() { outage_.cut_short(); }
  [[nodiscard]] MaybeError trouble() const;

  void tick();
  /// What it changes must be committed before the next. Returns whether it needs another round.
  bool step(bool may_begin);

 private:
  struct Move {
    StoredObject object;
    std::shared_ptr<Upload> upload;
    FlushIndex first = 0;
    FlushIndex last = 0;
    /// The first flush that is left to check.
    FlushIndex next = first;
    bool is_busy = false;
  };
  /// The first flush that is too young, and in how long it no longer is.
  struct Edge {
    FlushIndex flush = 0;
    Duration wait{};
  };

  Edge edge_of(const Topic& topic);
  void look_in(TopicKey topic, Duration wait);
  void look(Topic& topic);
  /// Returns whether any segment has to wait.
  bool begin_moves(Topic& topic, FlushIndex edge);
  void advance(Move& move);
  std::vector<StoredFlush> next_flushes(const Topic& topic, Move& move);
  void run(Move& move, Task work);
  void fail(const Move& move, const Error& cause);
  void end(const Move& move);

  Context& context_;
  Topics& topics_;
  Writers& writers_;
  ColdObjects& objects_;
  Neighbours neighbours_;
  std::unordered_map<TopicKey, Instant> next_look_;
  std::deque<TopicKey> due_;
  std::set<TopicKey> queued_;
  std::map<SegmentId, Move> moves_;
  Backoff outage_;
  /// Those that have failed by a fault of their own, and hold up no other.
  std::map<SegmentId, std::pair<TopicKey, Backoff>> stuck_;
};

}  // namespace runnel::broker
