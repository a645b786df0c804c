#include "broker/reaper.h"

#include <limits>

#include "stream/logging.h"
#include "stream/segments.h"

namespace runnel::broker {

Reaper::Reaper(Context& context, Topics& topics, Writers& writers)
    : context_{context}, topics_{topics}, writers_{writers} {
  for (const auto& folder : context_.catalog.topic_folders()) {
    if (folder.deleted) deleted_[folder.key] = folder.id;
    if (folder.deleted || topics_.at(folder.key).floor.flush > 0) to_prune_.insert(folder.key);
  }
}

void Reaper::raise_floor(Topic& topic, Mark floor) {
  topic.floor = std::move(floor);
  context_.catalog.save_topic(topic);
  // Sealing lets the file go once the floor has passed it, however slow or idle its writer is.
  for (const SegmentId segment : context_.catalog.open_segments_below_floor(topic))
    writers_.seal(segment);
  context_.catalog.condemn_segments(topic);
  to_prune_.insert(topic.key);
  wake();
}

void Reaper::topic_deleted(const Topic& topic) {
  deleted_[topic.key] = topic.id;
  to_prune_.insert(topic.key);
}

bool Reaper::step(bool may_remove_files) {
  if (!removing_ && !backing_off_ && may_remove_files) {
    if (files_due_) files_due_ = remove_files();
    if (!files_due_ && !deleted_.empty()) remove_directory();
  }
  if (to_prune_.empty()) return false;
  prune_rows();
  return true;
}

bool Reaper::remove_files() {
  const Catalog::Condemned condemned = context_.catalog.condemned_segments();
  if (condemned.segments.empty()) return false;
  std::vector<std::string> names;
  names.reserve(condemned.segments.size());
  for (const SegmentId id : condemned.segments) names.push_back(format::segment_file_name(id));
  remove(format::topic_directory(context_.config.data_directory, condemned.topic), std::move(names),
         [this, condemned] {
           for (const SegmentId id : condemned.segments) context_.catalog.forget_segment(id);
         });
  return true;
}

void Reaper::prune_rows() {
  const TopicKey key = *to_prune_.begin();
  const Topic* const topic = topics_.find(key);
  const FlushIndex floor =
      topic != nullptr ? topic->floor.flush : std::numeric_limits<FlushIndex>::max();
  if (!context_.catalog.prune_flushes(key, floor)) to_prune_.erase(key);
}

void Reaper::remove_directory() {
  const TopicKey key = deleted_.begin()->first;
  // The topic's row is what leads a later start to its flushes, so it goes last.
  if (to_prune_.contains(key)) return;
  remove(format::topics_directory(context_.config.data_directory), {deleted_[key].to_string()},
         [this, key] {
           context_.catalog.forget_topic(key);
           deleted_.erase(key);
         });
}

void Reaper::remove(const std::filesystem::path& directory, std::vector<std::string> names,
                    Task then) {
  const auto may_go_on = [this](const Status& failure) {
    try {
      if (failure) throw Error{*failure};
      require_mounted(context_.loop.disk(), context_.config.data_directory);
    } catch (const Error& error) {
      log(LogLevel::error, "{}", error.what());
      backing_off_ = true;
      return false;
    }
    return true;
  };
  if (!may_go_on({})) return;
  removing_ = true;
  context_.loop.disk().remove(
      directory, std::move(names),
      context_.rounds.in_round([this, may_go_on, then = std::move(then)](const Status& failure) {
        removing_ = false;
        if (may_go_on(failure)) then();
      }));
}

}  // namespace runnel::broker
