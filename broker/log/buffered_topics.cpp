#include "broker/log/buffered_topics.h"

#include <algorithm>

#include "broker/catalog/host_table.h"
#include "broker/catalog/journal_table.h"
#include "broker/common/limits.h"
#include "stream/base/logging.h"
#include "stream/base/random.h"
#include "stream/io/mandate_tail.h"
#include "stream/io/segment_reader.h"
#include "stream/io/segments.h"

namespace runnel::broker {
namespace {

/// Gives nothing for a file that the broker may not open. Such a file's readers report it, and it
/// must not stop the broker.
std::optional<std::shared_ptr<File>> open_if_allowed(Disk& disk,
                                                     const std::filesystem::path& path) {
  try {
    return disk.open(path);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::access_denied) throw;
    return std::nullopt;
  }
}

}  // namespace

BufferedTopics::BufferedTopics(Context& context, Topics& topics, Writers& writers)
    : context_{context}, topics_{topics}, writers_{writers} {
  topics_.on({TopicChange::flushed}, std::bind_front(&BufferedTopics::flushed, this));
  topics_.on({TopicChange::deleting}, std::bind_front(&BufferedTopics::deleting, this));
}

void BufferedTopics::recover() {
  // Once a journal has an entry, it has every commit.
  const auto place = JournalTable{context_.catalog}.place();
  const bool commits_may_be_lost = (!place || place->stamp == 0) && !witness_agrees();
  for (auto& [key, topic] : topics_.all()) {
    if (!topic.buffered) continue;
    const bool mandate_is_in_doubt = topic.mandate != 0 && !mandate_holder_lives(topic);
    // A writer on another host outlives the page cache, and may yet announce bytes that are gone.
    if (topic.reserved != 0 || topic.open_writers > 0) {
      for (const SegmentId segment : context_.segment_table.of_topic(key)) writers_.seal(segment);
    }
    drop_what_was_lost(topic, (commits_may_be_lost || mandate_is_in_doubt) && topic.reserved != 0);
    if (topic.reserved != 0) at_risk_.insert(key);
  }
  if (!commits_may_be_lost) return;
  Witness& witness = *context_.config.witness;
  witness.id = random_id();
  witness.note({});
  HostTable{context_.catalog}.save_witness(witness.id);
}

// The witness does not see commits under a mandate. But if their writer still listens at its
// socket, the host has not restarted, and the page cache is whole.
bool BufferedTopics::mandate_holder_lives(const Topic& topic) const {
  return context_.loop.ask_for_view(
      mandate_path(context_.config.data_directory, topic.id, topic.exclusive_writer.value()),
      [](const auto&) {});
}

bool BufferedTopics::witness_agrees() {
  const Witness& witness = *context_.config.witness;
  if (witness.id == 0 || witness.id != HostTable{context_.catalog}.witness()) return false;
  const Witness::Commit last = witness.last();
  const Topic* const topic = topics_.find(last.topic);
  const bool agrees =
      topic != nullptr ? topic->head.flush >= last.flushes : last.flushes == 0 || last.deleted;
  if (!agrees) rare_path<"buffered: commits are lost with no reboot">();
  return agrees;
}

void BufferedTopics::flushed(const Topic& topic) {
  if (!topic.buffered) return;
  at_risk_.insert(topic.key);
  unwitnessed_ = {topic.key, topic.head.flush};
}

void BufferedTopics::deleting(const Topic& topic) {
  // The deletion is synced, and all earlier commits with it.
  if (unwitnessed_ && unwitnessed_->topic == topic.key) unwitnessed_->deleted = true;
  Witness& witness = *context_.config.witness;
  if (const Witness::Commit last = witness.last(); last.topic == topic.key)
    witness.note({last.topic, last.flushes, true});
}

void BufferedTopics::committed() {
  if (unwitnessed_) context_.config.witness->note(*std::exchange(unwitnessed_, std::nullopt));
}

void BufferedTopics::note_unverified(const Topic& topic) const {
  if (topic.synced < topic.head.flush)
    context_.topic_table.add_unverified_range(topic.key, topic.synced, topic.head.flush);
}

void BufferedTopics::drop_what_was_lost(Topic& topic, bool commits_may_be_lost) {
  // The last broker may have died just as a sync failed. No later sync would report that, so all
  // that was unsynced is checked.
  note_unverified(topic);
  const std::vector<StoredFlush> lost = find_lost_flushes(topic);
  for (const StoredFlush& flush : lost) {
    rare_path<"buffered: a flush is dropped">();
    context_.flush_table.drop(topic.key, flush);
    topic.head.bytes -= flush.bytes();
    topic.head.holes += flush.records();
  }
  if (commits_may_be_lost) {
    rare_path<"buffered: offsets jump">();
    // All of the reservation counts as given out.
    topic.head.holes += topic.reserved * topic.partitions() - topic.head.offsets();
    std::ranges::fill(topic.head.ends, std::exchange(topic.reserved, 0));
  }
  if (commits_may_be_lost || !lost.empty()) {
    log(LogLevel::warning,
        "buffered topic {} was not synced when its machine or its disk went down; flushes lost: {}",
        quote(topic.name), lost.size());
    context_.flush_table.add_checkpoint(topic.key, topic.head);
  }
  if (std::exchange(topic.synced, topic.head.flush) != topic.head.flush || commits_may_be_lost)
    context_.topic_table.save(topic);
}

// The bytes are synced and then read past the page cache, so a flush that passes never needs
// another check.
std::vector<StoredFlush> BufferedTopics::find_lost_flushes(const Topic& topic) {
  std::vector<StoredFlush> lost;
  FlushIndex next = topic.floor.flush;
  std::set<SegmentId> synced;
  const auto is_intact = [&](const StoredFlush& flush) {
    // Each batch of an object was checked.
    if (context_.is_cold(flush.segment)) return true;
    const auto opened =
        open_if_allowed(context_.loop.disk(), context_.path_of(topic, flush.segment));
    if (!opened || !*opened) return !opened;
    File* const file = opened->get();
    if (synced.insert(flush.segment).second) {
      file->sync_now();
      file->forget_cache_now(flush.extents.front().extent.file_offset, limits::max_segment_bytes);
    }
    return std::ranges::none_of(flush.extents, [&](const PlacedExtent& placed) {
      return SegmentReader{*file}.read(flush.segment, placed.extent).has_value();
    });
  };
  for (const auto& range : context_.topic_table.take_unverified_ranges(topic.key)) {
    // On a shared file system a writer syncs before it notifies, and this host may not see its
    // bytes yet.
    if (context_.config.shared_file_system) break;
    const FlushIndex end = range.second;
    context_.flush_table.scan(topic, std::max(range.first, next), [&](const StoredFlush& flush) {
      if (flush.index < end && !is_intact(flush)) lost.push_back(flush);
      return flush.index < end;
    });
    next = std::max(next, end);
  }
  return lost;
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
    context_.topic_table.save(*topic);
    return true;
  });
  start_jobs();
}

void BufferedTopics::start_jobs() {
  while (!waiting_.empty() && running_ < context_.thresholds.running_syncs) {
    const Topic* const topic = topics_.find(waiting_.front());
    waiting_.pop_front();
    if (topic == nullptr) continue;
    continue_job({topic->key, topic->head.flush,
                  context_.segment_table.flushed_since(topic->key, topic->synced)});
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
      file = open_if_allowed(context_.loop.disk(), context_.path_of(*topic, segment))
                 .value_or(nullptr);
      if (!file) require_mounted(context_.loop.disk(), context_.config.data_directory);
    } catch (const Error& error) {
      log(LogLevel::error, "{}", error.what());
      return;  // The next tick tries again.
    }
    if (!file) continue;
    ++running_;
    file->sync(context_.rounds.in_round([this, job, segment](const Result<>& synced) {
      --running_;
      if (const Topic* const hit = topics_.find(job.topic); !synced && hit != nullptr) {
        rare_path<"buffered: a sync fails">();
        log(LogLevel::error, "{}", synced.error().what());
        // The failure is reported first. That ends the mandate and takes in more flushes, which are
        // in doubt too.
        writers_.report_failure(segment, synced.error());
        note_unverified(*hit);
      }
      continue_job(job);
      start_jobs();
    }));
    return;
  }
  topic->synced = job.head;
  context_.topic_table.save_synced_point(*topic);
}

void BufferedTopics::sync_all() {
  for (const TopicKey key : at_risk_) {
    Topic* const topic = topics_.find(key);
    if (topic == nullptr) continue;
    // The kernel reports a failure only once, and could report it to the sync that is still under
    // way.
    if (running_ > 0) note_unverified(*topic);
    for (const SegmentId segment : context_.segment_table.flushed_since(key, topic->synced)) {
      const auto file = open_if_allowed(context_.loop.disk(), context_.path_of(*topic, segment));
      if (file && *file) (*file)->sync_now();
      if (running_ > 0) writers_.seal(segment);
    }
    topic->synced = topic->head.flush;
    if (topic->mandate == 0) topic->reserved = 0;
    context_.topic_table.save(*topic);
  }
}

}  // namespace runnel::broker
