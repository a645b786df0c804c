#include "broker/log/reaper.h"

#include <limits>

#include "stream/io/segments.h"

namespace runnel::broker {
namespace {

constexpr std::int64_t most_ticks_between_retries = 64;

}  // namespace

Reaper::Reaper(Context& context, Topics& topics, Writers& writers, ColdObjects& objects)
    : context_{context}, topics_{topics}, writers_{writers}, objects_{objects} {
  using enum TopicChange;
  topics_.on({deleting}, [this](const Topic& topic) { directories_[topic.key] = topic.id; });
  topics_.on({floor_raised, deleting}, [this](const Topic& topic) { to_prune_.insert(topic.key); });
  topics_.on({writers_changed, floor_raised, copy_ended, deleting},
             [this](const Topic&) { wake(); });
  for (const auto& folder : context_.topic_table.folders()) {
    if (folder.deleted) directories_[folder.key] = folder.id;
    const Topic* const topic = topics_.find(folder.key);
    if (topic == nullptr || topic->floor.flush > 0) to_prune_.insert(folder.key);
    if (topic == nullptr || (topic->floor.flush == 0 && topic->merged == 0)) continue;
    // A hole is not synced.
    for (const auto& [segment, end] : context_.segment_table.partly_deleted(folder.key))
      free_part(*topic, {segment, format::first_batch_position, end});
  }
}

void Reaper::free_part(const Topic& topic, const format::Replaced& part) {
  if (context_.is_cold(part.segment)) return;
  Hole& hole = holes_[{part.segment, part.first}];
  hole = {context_.path_of(topic, part.segment), std::max(hole.end, part.end)};
}

void Reaper::tick() {
  if (ticks_to_retry_ == 0 && !busy_) retry_interval_ = 1;
  if (ticks_to_retry_ == 0) return;
  if (--ticks_to_retry_ > 0) return;
  retry_interval_ = std::min(2 * retry_interval_, most_ticks_between_retries);
  stuck_files_.clear();
  directories_.merge(stuck_directories_);
  wake();
}

bool Reaper::step(bool may_touch_files) {
  if (!busy_ && may_touch_files) {
    if (batches_.empty() && std::exchange(files_due_, false)) list_deleting();
    if (!batches_.empty()) {
      remove_files(batches_.front());
      batches_.pop_front();
    } else if (!holes_.empty()) {
      punch_hole();
    } else if (!directories_.empty()) {
      remove_directory();
    }
  }
  if (to_prune_.empty() && !objects_.may_have_dead_segments()) return false;
  if (!to_prune_.empty()) prune_rows();
  if (objects_.drop_dead_segments()) wake();
  return true;
}

void Reaper::list_deleting() {
  for (const auto& [topic, segment] : context_.segment_table.all_deleting()) {
    if (stuck_files_.contains(segment)) continue;
    if (batches_.empty() || batches_.back().topic != topic ||
        batches_.back().segments.size() == context_.thresholds.files_per_removal)
      batches_.push_back({topic, {}});
    batches_.back().segments.push_back(segment);
  }
}

void Reaper::remove_files(const Batch& batch) {
  std::vector<std::string> names;
  names.reserve(batch.segments.size());
  for (const SegmentId id : batch.segments) names.push_back(format::segment_file_name(id));
  const auto directory = format::topic_directory(context_.config.data_directory, batch.topic);
  remove(directory, std::move(names), [this, batch](bool removed) {
    for (const SegmentId id : batch.segments) {
      if (removed) {
        objects_.segment_gone(id);
        context_.segment_table.forget(id);
      } else if (batch.segments.size() > 1) {
        batches_.push_back({batch.topic, {id}});
      } else {
        rare_path<"freeing: a file is stuck">();
        stuck_files_.insert(id);
      }
    }
  });
}

// There is no retry: the file system may have no holes, and the whole file goes in its turn.
void Reaper::punch_hole() {
  rare_path<"freeing: a hole is punched">();
  const auto hole = holes_.extract(holes_.begin());
  busy_ = true;
  context_.loop.disk().punch_hole(
      hole.mapped().path, hole.key().second, hole.mapped().end,
      context_.rounds.in_round([this](const MaybeError& failure) {
        busy_ = false;
        if (failure && !std::exchange(hole_has_failed_, true))
          log(LogLevel::warning, "{}: a segment is freed only as a whole", failure->what());
      }));
}

void Reaper::remove_directory() {
  const auto entry = *directories_.begin();
  // The topic's row is what leads a later start to its flushes, so it goes last.
  if (to_prune_.contains(entry.first)) return;
  directories_.erase(entry.first);
  remove(format::topics_directory(context_.config.data_directory), {entry.second.to_string()},
         [this, entry](bool removed) {
           if (!removed) stuck_directories_.insert(entry);
           if (removed) forget_topic(entry.first);
         });
}

void Reaper::forget_topic(TopicKey topic) {
  for (const SegmentId id : context_.segment_table.of_topic(topic)) objects_.segment_gone(id);
  if (!unprunable_.contains(topic)) context_.topic_table.forget(topic);
}

void Reaper::prune_rows() {
  const TopicKey key = *to_prune_.begin();
  Topic* const topic = topics_.find(key);
  const FlushIndex floor =
      topic != nullptr ? topic->floor.flush : std::numeric_limits<FlushIndex>::max();
  FlushTable::Pruned pruned;
  try {
    pruned = context_.with_history(key, [&] {
      return context_.flush_table.prune(key, floor, context_.thresholds.flushes_per_chore);
    });
  } catch (const Error&) {
    unprunable_.insert(key);
  }
  if (!pruned.more) to_prune_.erase(key);
  if (topic == nullptr) return;
  objects_.shrink(*topic, pruned.bytes);
  for (const auto& [segment, end] : pruned.deleted_up_to)
    free_part(*topic, {segment, format::first_batch_position, end});
}

void Reaper::remove(const std::filesystem::path& directory, std::vector<std::string> names,
                    std::function<void(bool)> then) {
  busy_ = true;
  context_.loop.disk().remove(
      directory, std::move(names),
      context_.rounds.in_round([this, then = std::move(then)](MaybeError failure) {
        busy_ = false;
        try {
          // All that is missing from an empty mount point would count as removed.
          require_mounted(context_.loop.disk(), context_.config.data_directory);
        } catch (const Error& error) {
          failure = error;
        }
        if (failure && ticks_to_retry_ == 0) {
          log(LogLevel::error, "{}", failure->what());
          ticks_to_retry_ = retry_interval_;
        }
        then(!failure);
      }));
}

}  // namespace runnel::broker
