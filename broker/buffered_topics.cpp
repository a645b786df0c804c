#include "broker/buffered_topics.h"

#include <algorithm>

#include "stream/logging.h"

namespace runnel::broker {
namespace {

constexpr std::size_t max_running_jobs = 8;

}  // namespace

BufferedTopics::BufferedTopics(Context& context, Topics& topics, Writers& writers)
    : context_{context}, topics_{topics}, writers_{writers} {
  for (const auto& [key, topic] : topics_.all()) {
    if (topic.reserved != 0) at_risk_.insert(key);
  }
}

void BufferedTopics::recover_from_power_loss() {
  for (const TopicKey key : std::exchange(at_risk_, {})) recover(topics_.at(key));
}

void BufferedTopics::recover(Topic& topic) {
  std::vector<FlushIndex> lost;
  context_.catalog.scan_flushes(topic, std::max(topic.synced, topic.floor.flush),
                                [&](const StoredFlush& flush) {
                                  if (!is_intact(topic, flush)) lost.push_back(flush.index);
                                  return true;
                                });
  for (const FlushIndex index : lost) context_.catalog.drop_flush(topic.key, index);
  for (const SegmentId segment : context_.catalog.segments_of(topic.key)) writers_.seal(segment);
  // Commits may be missing from the catalog too, so all of the reservation counts as given out.
  std::ranges::fill(topic.head.ends, topic.reserved);
  log(LogLevel::warning,
      "buffered topic {} was being written when the machine went down: {} stored flushes are lost, "
      "and its offsets carry on from {}",
      quote(topic.name), lost.size(), topic.reserved);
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
                  context_.catalog.segments_flushed_since(
                      topic->key,
                      distrusted_.contains(topic->key) ? distrusted_[topic->key] : topic->synced)});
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
    } catch (const Error& error) {
      log(LogLevel::error, "{}", error.what());
      return;  // The next tick tries again.
    }
    if (!file) continue;
    ++running_;
    file->sync(context_.rounds.in_round([this, job, segment](const Status& failure) {
      --running_;
      if (failure) {
        log(LogLevel::error, "{}", failure->what());
        distrusted_[job.topic] = job.head;
        writers_.report_failure(segment, *failure);
      }
      continue_job(job);
      start_jobs();
    }));
    return;
  }
  if (distrusted_.contains(job.topic)) {
    distrusted_[job.topic] = job.head;
    context_.catalog.require_sync();
    return;
  }
  topic->synced = job.head;
  context_.catalog.save_topic(*topic);
}

void BufferedTopics::sync_all() {
  for (const TopicKey key : at_risk_) {
    Topic* const topic = topics_.find(key);
    if (topic == nullptr) continue;
    for (const SegmentId segment : context_.catalog.segments_flushed_since(key, topic->synced)) {
      if (const auto file = context_.loop.disk().open(context_.path_of(*topic, segment)))
        file->sync_now();
    }
    if (distrusted_.contains(key)) continue;
    topic->synced = topic->head.flush;
    topic->reserved = 0;
    context_.catalog.save_topic(*topic);
  }
}

}  // namespace runnel::broker
