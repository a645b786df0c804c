#include "broker/log/collector.h"

#include <limits>

#include "stream/io/segments.h"

namespace runnel::broker {

Collector::Collector(Context& context, Topics& topics, ColdObjects& objects)
    : context_{context},
      topics_{topics},
      objects_{objects},
      removals_{context.scheduler,
                std::bind_front(&Collector::begin_pass, this),
                {.ends_later = true,
                 .longest_pause = 64 * context.config.tick(),
                 .may_run = [this] { return may_touch_files(); }}},
      punches_{context.scheduler,
               [this](OnlyKey) { punch_hole(); },
               {.may_run = [this] { return may_touch_files(); }}},
      prunes_{context.scheduler, std::bind_front(&Collector::prune_rows, this)} {
  // A file that is stuck must not keep the topic's others waiting for its next try.
  context_.segment_table.on_spare_file([this](TopicKey topic) {
    removals_.hurry(topic);
    if (pass_.topic == topic) pass_.is_outdated = true;
  });
  using enum TopicChange;
  topics_.on({deleting}, [this](const Topic& topic) { deleted_[topic.key] = {topic.id}; });
  topics_.on({floor_raised, deleting}, [this](const Topic& topic) { prunes_.at_once(topic.key); });

  for (const TopicKey key : context_.segment_table.topics_with_spare_files())
    removals_.at_once(key);
  for (const auto& folder : context_.topic_table.folders()) {
    if (folder.deleted) deleted_[folder.key] = {folder.id};
    const Topic* const topic = topics_.find(folder.key);
    if (topic == nullptr || topic->floor.flush > 0) prunes_.at_once(folder.key);
    if (topic == nullptr || (topic->floor.flush == 0 && topic->merged == 0)) continue;
    // Holes are not synced, so a power loss may have undone them.
    for (const auto& [segment, end] : context_.segment_table.partly_deleted(folder.key))
      free_part(*topic, {segment, format::first_batch_position, end});
  }
}

// A file that the relay is just creating could appear after it was unlinked, and stay for good.
bool Collector::may_touch_files() const {
  return !is_busy_ && !context_.upper.is_being_backed_up() &&
         !context_.permits.creation_under_way();
}

std::optional<Error> Collector::cold_trouble() const {
  if (!cold_failure_ || removals_.failures(cold_failure_->first) == 0) return std::nullopt;
  return cold_failure_->second;
}

void Collector::begin_pass(TopicKey key) {
  const Topic* const topic = topics_.find(key);
  const auto deleted = deleted_.find(key);
  if (topic == nullptr && deleted == deleted_.end()) return;
  const Uuid id = topic != nullptr ? topic->id : deleted->second.id;
  pass_ = {key, format::topic_directory(context_.config.data_directory, id)};
  const SegmentTable& segments = context_.segment_table;
  for (const SegmentId segment : segments.in_state(key, SegmentState::deleting))
    add_to_pass(SegmentState::deleting, segment);

  if (topic != nullptr) {
    for (const SegmentId segment : segments.in_state(key, SegmentState::uploaded)) {
      if (context_.is_read_only() ||
          segments.has_flush_from(segment, context_.upper.first_held_flush(*topic))) {
        removals_.soon(key);
      } else {
        add_to_pass(SegmentState::uploaded, segment);
      }
    }
  } else if (pass_.batches.empty() && deleted->second.rows != DeletedTopic::Rows::left) {
    remove_directory(key);
    return;
  }
  continue_pass();
}

void Collector::add_to_pass(SegmentState state, SegmentId segment) {
  std::deque<Batch>& batches = pass_.batches;
  if (batches.empty() || batches.back().state != state ||
      batches.back().segments.size() == context_.thresholds.files_per_removal)
    batches.push_back({state, {}});
  batches.back().segments.push_back(segment);
}

// A pass goes on when a backup begins, because its files were spare before the backup's snapshot.
void Collector::continue_pass() {
  if (pass_.batches.empty()) {
    if (pass_.failure) {
      removals_.fail(*pass_.failure, pass_.topic);
      if (pass_.is_outdated) removals_.hurry(pass_.topic);
    } else {
      removals_.succeed(pass_.topic);
    }
    return;
  }
  const Batch batch = std::move(pass_.batches.front());
  pass_.batches.pop_front();
  std::vector<std::string> names;
  names.reserve(batch.segments.size());
  for (const SegmentId id : batch.segments) names.push_back(format::segment_file_name(id));
  remove(pass_.directory, std::move(names), std::bind_front(&Collector::batch_ended, this, batch));
}

void Collector::batch_ended(const Batch& batch, Result<> removed) {
  try {
    for (const SegmentId segment : batch.segments) {
      if (removed) file_removed(batch.state, segment);
    }
  } catch (const Error& error) {
    removed = tl::unexpected{error};
  }
  if (!removed && batch.segments.size() > 1) {
    // One at a time, all go but those that are stuck.
    for (const SegmentId segment : batch.segments)
      pass_.batches.push_back({batch.state, {segment}});
  } else if (!removed) {
    rare_path<"freeing: a file is stuck">();
    pass_.failure = removed.error();
    if (batch.state == SegmentState::uploaded) cold_failure_.emplace(pass_.topic, removed.error());
  }
  // The directory of a deleted topic goes in the next pass.
  if (deleted_.contains(pass_.topic)) removals_.at_once(pass_.topic);
  continue_pass();
}

void Collector::file_removed(SegmentState state, SegmentId segment) {
  if (state == SegmentState::deleting) {
    objects_.release_object_of(segment);
    context_.segment_table.forget(segment);
  } else if (context_.segment_table.state_of(segment) == SegmentState::uploaded) {
    objects_.mark_object_of(segment);
    context_.segment_table.change(segment, SegmentState::cold);
  }
}

void Collector::remove_directory(TopicKey key) {
  remove(format::topics_directory(context_.config.data_directory),
         {deleted_.at(key).id.to_string()}, [this, key](const Result<>& removed) {
           if (!removed) {
             removals_.fail(removed.error(), key);
             return;
           }
           // The topic's row leads a later start to its flushes, so it stays as long as they do.
           if (deleted_.at(key).rows == DeletedTopic::Rows::pruned)
             context_.topic_table.forget(key);
           deleted_.erase(key);
           removals_.cancel(key);
         });
}

void Collector::remove(const std::filesystem::path& directory, std::vector<std::string> names,
                       DiskDone then) {
  is_busy_ = true;
  DiskDone done = [this, then = std::move(then)](const Result<>& removed) {
    is_busy_ = false;
    // All that is missing from an empty mount point would count as removed.
    const Result<> mounted =
        attempt([this] { require_mounted(context_.loop.disk(), context_.config.data_directory); });
    then(mounted ? removed : mounted);
  };
  context_.scheduler.after_sync(
      [this, directory, names = std::move(names), done = std::move(done)] {
        context_.loop.disk().remove(directory, names, context_.rounds.in_round(done));
      });
}

void Collector::free_part(const Topic& topic, const format::Replaced& part) {
  if (context_.is_cold(part.segment)) return;
  Hole& hole = holes_[{part.segment, part.first}];
  hole = {context_.path_of(topic, part.segment), std::max(hole.end, part.end)};
  punches_.at_once();
}

// A failure is not tried again: the file system may have no holes, and the whole file goes in its
// turn.
void Collector::punch_hole() {
  rare_path<"freeing: a hole is punched">();
  const auto entry = holes_.extract(holes_.begin());
  if (!holes_.empty()) punches_.at_once();
  is_busy_ = true;
  const DiskDone done = [this](const Result<>& punched) {
    is_busy_ = false;
    if (!punched && !std::exchange(hole_has_failed_, true))
      log(LogLevel::warning, "{}: a segment is freed only as a whole", punched.error().what());
  };
  context_.scheduler.after_sync([this, first = entry.key().second, hole = entry.mapped(), done] {
    context_.loop.disk().punch_hole(hole.path, first, hole.end, context_.rounds.in_round(done));
  });
}

void Collector::prune_rows(TopicKey key) {
  Topic* const topic = topics_.find(key);
  const FlushIndex floor =
      topic != nullptr ? topic->floor.flush : std::numeric_limits<FlushIndex>::max();
  FlushTable::Pruned pruned;
  bool is_damaged = false;
  try {
    pruned = context_.with_history(key, [&] {
      return context_.flush_table.prune(key, floor, context_.thresholds.flushes_per_chore);
    });
  } catch (const Error&) {
    // with_history() has reported the damage, which another try would only meet again.
    is_damaged = true;
  }
  if (pruned.more) prunes_.at_once(key);
  if (topic != nullptr) {
    objects_.shrink(*topic, pruned.bytes);
    for (const auto& [segment, end] : pruned.deleted_up_to)
      free_part(*topic, {segment, format::first_batch_position, end});
  } else if (!pruned.more) {
    deleted_.at(key).rows = is_damaged ? DeletedTopic::Rows::damaged : DeletedTopic::Rows::pruned;
    removals_.at_once(key);
  }
}

}  // namespace runnel::broker
