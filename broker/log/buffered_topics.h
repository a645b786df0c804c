#pragma once

#include <deque>

#include "broker/log/writers.h"

namespace runnel::broker {

/// Syncs the segments of buffered topics in the background, whether or not their writers still
/// live, and finds out after a crash what did not reach the disk.
class BufferedTopics {
 public:
  BufferedTopics(Context& context, Topics& topics, Writers& writers);

  /// Run at start-up.
  void recover();
  /// The round is committed, and nobody has heard of it yet.
  void committed();
  /// Whether any buffered topic has a writer that has committed, or had one a moment ago.
  [[nodiscard]] bool are_written() const { return !at_risk_.empty(); }
  void tick();
  /// Syncs all that is at risk, for a clean stop. It blocks.
  void sync_all();

 private:
  /// Syncing these segments puts the topic's flushes below `head` on stable storage.
  struct Job {
    TopicKey topic{};
    FlushIndex head = 0;
    std::vector<SegmentId> segments;
  };

  void flushed(const Topic& topic);
  void deleting(const Topic& topic);
  void note_unverified(const Topic& topic) const;
  [[nodiscard]] bool mandate_holder_lives(const Topic& topic) const;
  [[nodiscard]] bool witness_agrees();
  void drop_what_was_lost(Topic& topic, bool commits_may_be_lost);
  std::vector<StoredFlush> find_lost_flushes(const Topic& topic);
  void start_jobs();
  void continue_job(Job job);

  Context& context_;
  Topics& topics_;
  Writers& writers_;
  /// The topics that hold a reservation of offsets.
  std::set<TopicKey> at_risk_;
  std::optional<Witness::Commit> unwitnessed_;

  std::deque<TopicKey> waiting_;
  std::size_t running_ = 0;
};

}  // namespace runnel::broker
