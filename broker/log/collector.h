#pragma once

#include <deque>

#include "broker/log/cold_objects.h"

namespace runnel::broker {

/// The only part that unlinks segment files and forgets their rows. It also punches holes, and
/// removes the rows below topics' floors and what is left of deleted topics, a little in each
/// round. The catalog names each piece of work until it is done, so a start finds what a crash has
/// left.
class Collector {
 public:
  Collector(Context& context, Topics& topics, ColdObjects& objects);

  /// Punches a hole where a segment that stays has bytes that nobody needs.
  void free_part(const Topic& topic, const format::Replaced& part);
  /// Files whose removal has failed, or that a reader may still open, do not count.
  [[nodiscard]] bool has_files_to_free() const {
    return is_busy_ || removals_.has_due_work() || !holes_.empty() ||
           objects_.may_have_dead_segments();
  }
  /// Why the file of an uploaded segment cannot be removed, if that is so.
  [[nodiscard]] std::optional<Error> cold_trouble() const;

 private:
  struct Batch {
    /// As it was when the segments were listed.
    SegmentState state{};
    std::vector<SegmentId> segments;
  };
  /// One go through the spare files of a topic.
  struct Pass {
    TopicKey topic{};
    std::filesystem::path directory;
    std::deque<Batch> batches;
    std::optional<Error> failure;
    /// More of the files have become spare since they were listed.
    bool is_outdated = false;
  };
  struct Hole {
    std::filesystem::path path;
    FilePosition end{};
  };

  [[nodiscard]] bool may_touch_files() const;
  void begin_pass(TopicKey key);
  void add_to_pass(SegmentState state, SegmentId segment);
  void continue_pass();
  void batch_ended(const Batch& batch, Result<> removed);
  void file_removed(SegmentState state, SegmentId segment);
  void remove_directory(TopicKey key);
  void remove(const std::filesystem::path& directory, std::vector<std::string> names,
              DiskDone then);
  void punch_hole();
  void prune_rows(TopicKey key);

  Context& context_;
  Topics& topics_;
  ColdObjects& objects_;
  Chore<TopicKey> removals_;
  Chore<> punches_;
  Chore<TopicKey> prunes_;

  Pass pass_;
  /// The disk has one request of the collector's at a time, which leaves it to commits.
  bool is_busy_ = false;
  /// By segment, and by where they start.
  std::map<std::pair<SegmentId, FilePosition>, Hole> holes_;
  bool hole_has_failed_ = false;
  struct DeletedTopic {
    Uuid id;
    enum class Rows : std::uint8_t { left, pruned, damaged } rows = Rows::left;
  };
  std::map<TopicKey, DeletedTopic> deleted_;
  std::optional<std::pair<TopicKey, Error>> cold_failure_;
};

}  // namespace runnel::broker
