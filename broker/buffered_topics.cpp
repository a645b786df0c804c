#include "broker/buffered_topics.h"

#include <algorithm>

#include "stream/logging.h"
#include "stream/segments.h"

namespace runnel::broker {
namespace {

constexpr std::size_t max_running_jobs = 8;

}  // namespace

void BufferedTopics::recover(bool machine_restarted) {
  for (auto& [key, topic] : topics_.all()) {
    if (!topic.buffered) continue;
    if (topic.reserved != 0) {
      // The last broker may have died just as a sync failed, and then no later one will say so.
      doubt_unsynced(topic);
      at_risk_.insert(key);
    }
    // A writer on another host outlives a power loss, and may yet announce bytes that are gone.
    if (topic.reserved != 0 || (machine_restarted && topic.open_writers > 0)) {
      for (const SegmentId segment : context_.catalog.segments_of(key)) writers_.seal(segment);
    }
    if (machine_restarted) drop_what_was_lost(topic);
  }
}

void BufferedTopics::doubt_unsynced(const Topic& topic) {
  if (topic.synced < topic.head.flush)
    context_.catalog.add_doubt(topic.key, topic.synced, topic.head.flush);
}

void BufferedTopics::drop_what_was_lost(Topic& topic) {
  std::set<FlushIndex> lost;
  for (const auto& doubt : context_.catalog.take_doubts(topic.key)) {
    const FlushIndex end = doubt.second;
    context_.catalog.scan_flushes(topic, std::max(doubt.first, topic.floor.flush),
                                  [&](const StoredFlush& flush) {
                                    if (flush.index < end && !is_intact(topic, flush))
                                      lost.insert(flush.index);
                                    return flush.index < end;
                                  });
  }
  if (lost.empty() && topic.reserved == 0) return;
  for (const FlushIndex index : lost) context_.catalog.drop_flush(topic.key, index);
  // Commits may be missing from the catalog too, so all of the reservation counts as given out.
  if (topic.reserved != 0) std::ranges::fill(topic.head.ends, topic.reserved);
  log(LogLevel::warning,
      "the machine went down while buffered topic {} was not synced; flushes lost: {}",
      quote(topic.name), lost.size());
  context_.catalog.add_checkpoint(topic.key, topic.head);
  topic.synced = topic.head.flush;
  topic.reserved = 0;
  context_.catalog.save_topic(topic);
}

bool BufferedTopics::is_intact(const Topic& topic, const StoredFlush& flush) {
  const auto file = context_.loop.disk().open(context_.path_of(topic, flush.segment));
  return file && std::ranges::none_of(flush.extents, [&](const PlacedExtent& placed) {
           const format::Extent& extent = placed.extent;
           return format::check_batch(file->read_now(extent.file_offset, extent.num_bytes),
                                      flush.segment, extent)
               .has_value();
         });
}

void BufferedTopics::tick() {
  if (running_ > 0) return;
  std::erase_if(at_risk_, [&](TopicKey key) {
    Topic* const topic = topics_.find(key);
    if (topic == nullptr) return true;
    if (topic->synced < topic->head.flush) waiting_.push_back(key);
    if (topic->synced < topic->head.flush || topic->open_writers > 0) return false;
    // With nothing at risk, a power loss need not make this topic's offsets jump.
    topic->reserved = 0;
    context_.catalog.save_topic(*topic);
    return true;
  });
  start_jobs();
}

void BufferedTopics::start_jobs() {
  while (!waiting_.empty() && running_ < max_running_jobs) {
    const Topic* const topic = topics_.find(waiting_.front());
    waiting_.pop_front();
    if (topic == nullptr) continue;
    continue_job({topic->key, topic->head.flush,
                  context_.catalog.segments_flushed_since(topic->key, topic->synced)});
  }
}

void BufferedTopics::continue_job(Job job) {
  Topic* const topic = topics_.find(job.topic);
  if (topic == nullptr) return;
  while (!job.segments.empty()) {
    const SegmentId segment = job.segments.back();
    job.segments.pop_back();
    std::shared_ptr<File> file;
    try {
      file = context_.loop.disk().open(context_.path_of(*topic, segment));
      if (!file) require_mounted(context_.loop.disk(), context_.config.data_directory);
    } catch (const Error& error) {
      log(LogLevel::error, "{}", error.what());
      return;  // The next tick tries again.
    }
    if (!file) continue;
    ++running_;
    file->sync(context_.rounds.in_round([this, job, segment](const Status& failure) {
      --running_;
      if (const Topic* const hit = topics_.find(job.topic); failure && hit != nullptr) {
        log(LogLevel::error, "{}", failure->what());
        doubt_unsynced(*hit);
        writers_.report_failure(segment, *failure);
      }
      continue_job(job);
      start_jobs();
    }));
    return;
  }
  topic->synced = job.head;
  context_.catalog.save_synced_mark(*topic);
}

void BufferedTopics::sync_all() {
  for (const TopicKey key : at_risk_) {
    Topic* const topic = topics_.find(key);
    if (topic == nullptr) continue;
    // A sync that is under way could be the one that gets to hear of a failure.
    if (running_ > 0) doubt_unsynced(*topic);
    for (const SegmentId segment : context_.catalog.segments_flushed_since(key, topic->synced)) {
      if (const auto file = context_.loop.disk().open(context_.path_of(*topic, segment)))
        file->sync_now();
      if (running_ > 0) writers_.seal(segment);
    }
    topic->synced = topic->head.flush;
    topic->reserved = 0;
    context_.catalog.save_topic(*topic);
  }
}

}  // namespace runnel::broker
