#pragma once

#include "broker/writers.h"

namespace runnel::broker {

/// Frees the files and catalog rows below topics' floors and of deleted topics, a little in each
/// round. Each step is recorded before the next, so a crash leaves work that the next start finds.
class Reaper {
 public:
  Reaper(Context& context, Topics& topics, Writers& writers);

  /// Removes all of the topic before `floor`.
  void raise_floor(Topic& topic, Mark floor);
  /// Call before the topic is removed.
  void topic_deleted(const Topic& topic);
  /// Some segments may have been marked as deleting.
  void wake() { files_due_ = true; }

  void tick() { backing_off_ = false; }

  /// Only call it with nothing uncommitted. Returns whether it has more to do right away.
  bool step(bool may_remove_files);

 private:
  bool remove_files();
  void prune_rows();
  void remove_directory();
  void remove(const std::filesystem::path& directory, std::vector<std::string> names, Task then);

  Context& context_;
  Topics& topics_;
  Writers& writers_;

  bool files_due_ = true;
  std::set<TopicKey> to_prune_;
  std::map<TopicKey, Uuid> deleted_;
  bool removing_ = false;
  bool backing_off_ = false;
};

}  // namespace runnel::broker
