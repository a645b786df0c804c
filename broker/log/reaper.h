#pragma once

#include <deque>

#include "broker/log/cold_objects.h"
#include "broker/log/writers.h"

namespace runnel::broker {

/// Frees the files and catalog rows below topics' floors and of deleted topics, a little in each
/// round. Each step is recorded before the next, so a crash leaves work that the next start finds.
/// What cannot be freed holds up nothing else, and is tried again later.
class Reaper {
 public:
  Reaper(Context& context, Topics& topics, Writers& writers, ColdObjects& objects);

  /// Frees bytes that a copy has replaced, once that is committed.
  void free_part(const Topic& topic, const format::Replaced& part);
  /// Whether it has files to free, besides those that it cannot.
  [[nodiscard]] bool has_files_to_free() const {
    return busy_ || files_due_ || !batches_.empty() || !holes_.empty() ||
           objects_.may_have_dead_segments();
  }
  /// Some segments may have been marked as deleting.
  void wake() { files_due_ = true; }

  void tick();

  /// Only call it with nothing uncommitted. Returns whether it has more to do right away.
  bool step(bool may_touch_files);

 private:
  struct Batch {
    Uuid topic;
    std::vector<SegmentId> segments;
  };
  struct Hole {
    std::filesystem::path path;
    FilePosition end{};
  };

  void list_deleting();
  void remove_files(const Batch& batch);
  void punch_hole();
  void remove_directory();
  void forget_topic(TopicKey topic);
  void prune_rows();
  /// Tells `then` whether it worked.
  void remove(const std::filesystem::path& directory, std::vector<std::string> names,
              std::function<void(bool)> then);

  Context& context_;
  Topics& topics_;
  Writers& writers_;
  ColdObjects& objects_;

  bool files_due_ = true;
  std::deque<Batch> batches_;
  /// In segments that are still in use, by where they start.
  std::map<std::pair<SegmentId, FilePosition>, Hole> holes_;
  std::map<TopicKey, Uuid> directories_;
  std::set<TopicKey> to_prune_;
  /// Topics whose rows stay, since some of them are damaged.
  std::set<TopicKey> unprunable_;
  bool busy_ = false;
  bool hole_has_failed_ = false;

  // What has failed since the last retry.
  std::set<SegmentId> stuck_files_;
  std::map<TopicKey, Uuid> stuck_directories_;
  std::int64_t ticks_to_retry_ = 0;
  std::int64_t retry_interval_ = 1;
};

}  // namespace runnel::broker
