#pragma once

#include <deque>

#include "broker/writers.h"

namespace runnel::broker {

/// Syncs the segments of buffered topics in the background, whether or not their writers still
/// live, and finds out after a power loss what did not reach the disk.
class BufferedTopics {
 public:
  BufferedTopics(Context& context, Topics& topics, Writers& writers)
      : context_{context}, topics_{topics}, writers_{writers} {}

  /// Run at start-up.
  void recover(bool machine_restarted);
  /// The topic has a new flush.
  void flushed(const Topic& topic) { at_risk_.insert(topic.key); }
  void tick();
  /// For a clean stop. Blocks.
  void sync_all();

 private:
  /// Syncing these segments puts the topic's flushes below `head` on stable storage.
  struct Job {
    TopicKey topic{};
    FlushIndex head = 0;
    std::vector<SegmentId> segments;
  };

  void doubt_unsynced(const Topic& topic);
  void drop_what_was_lost(Topic& topic);
  bool is_intact(const Topic& topic, const StoredFlush& flush);
  void start_jobs();
  void continue_job(Job job);

  Context& context_;
  Topics& topics_;
  Writers& writers_;
  /// The topics that hold a reservation of offsets.
  std::set<TopicKey> at_risk_;

  std::deque<TopicKey> waiting_;
  std::size_t running_ = 0;
};

}  // namespace runnel::broker
