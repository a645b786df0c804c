#pragma once

#include "broker/cold/janitor.h"
#include "broker/cold/upload.h"
#include "broker/log/cold_objects.h"
#include "broker/log/writers.h"

namespace runnel::broker {

/// Seals the segments that are old enough, and has them uploaded and checked. It looks only at
/// topics where something may have come of age.
class Mover {
 public:
  /// No upload begins while `is_reachable` says that the cold store is not.
  Mover(Context& context, Topics& topics, Writers& writers, ColdObjects& objects, Janitor& janitor,
        std::function<bool()> is_reachable);

  /// The topic's first segment that waits for nothing but its turn to be uploaded.
  std::optional<SegmentId> next_to_move(const Topic& topic);
  [[nodiscard]] std::optional<Error> obstacle_to(SegmentId segment) const;
  [[nodiscard]] bool is_moving(const Topic& topic) const;
  void retry_now() { outage_.cut_short(); }
  [[nodiscard]] std::optional<Error> trouble() const;

  void tick();

 private:
  struct Move {
    StoredObject object;
    std::shared_ptr<Upload> upload;
    FlushIndex first = 0;
    FlushIndex end = 0;
    /// The first flush that is left to check.
    FlushIndex next = first;
  };
  /// The first flush that is too young to go cold, and the time until it is old enough.
  struct Edge {
    FlushIndex flush = 0;
    Duration wait{};
  };

  Edge edge_of(const Topic& topic);
  void look_now(const Topic& topic);
  [[nodiscard]] bool may_begin() const;
  [[nodiscard]] bool must_keep_files() const;
  void look(TopicKey key);
  /// Returns whether any segment has to wait.
  bool begin_moves(Topic& topic, FlushIndex edge);
  void advance(Move& move);
  std::vector<StoredFlush> next_flushes(const Topic& topic, Move& move);
  void run(Move& move, Task work);
  void fail(const Move& move, const Error& cause);
  void abandon(const Move& move);
  void end(const Move& move);

  Context& context_;
  Topics& topics_;
  Writers& writers_;
  ColdObjects& objects_;
  Janitor& janitor_;
  std::function<bool()> is_reachable_;
  Chore<TopicKey> looks_;
  std::map<SegmentId, Move> moves_;
  Backoff outage_;
  /// The segments whose uploads have failed by a fault of their own. They hold up no other.
  std::map<SegmentId, std::pair<TopicKey, Backoff>> stuck_;
};

}  // namespace runnel::broker
