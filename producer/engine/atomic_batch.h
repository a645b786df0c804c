#pragma once

#include <deque>

#include "producer/engine/flush.h"
#include "producer/engine/router.h"
#include "stream/io/event_loop.h"

namespace runnel::producer {

/// The records of the next atomic commit: one flush for each of its topics.
class AtomicBatch {
 public:
  AtomicBatch(EventLoop& loop, const WriterOptions& options)
      : loop_{loop}, options_{options}, pool_{std::make_shared<BufferPool>(options.buffer_bytes)} {}

  /// Topics are numbered in the order that they were added.
  void add_topic(const TopicInfo& topic) { parts_.emplace_back(topic, options_.partitioner); }
  /// The topic has been altered.
  void follow(std::size_t topic, const TopicInfo& info) { parts_.at(topic).router.follow(info); }

  void write(std::size_t topic, const Record& record) {
    auto& [router, flush] = parts_.at(topic);
    const Router::Route route = router.route(record, record.value.size());
    if (bytes_ + route.encoded_bytes > Flush::max_bytes)
      throw Error{ErrorCode::limit_exceeded,
                  "an atomic commit holds at most 128 MiB: commit sooner"};
    if (!flush)
      flush = std::make_shared<Flush>(pool_->take(0, options_.buffer_bytes), loop_.wall_time());
    format::encode_record(flush->extend(route.encoded_bytes), record);
    if (record.timestamp) flush->note_event_time();
    flush->accept_record(router.pick_partition(route), route.encoded_bytes);
    bytes_ += route.encoded_bytes;
  }

  [[nodiscard]] bool empty() const { return bytes_ == 0; }

  /// A packed flush, or null, for each topic.
  std::vector<std::shared_ptr<Flush>> take() {
    std::vector<std::shared_ptr<Flush>> flushes;
    for (auto& [router, flush] : parts_) {
      if (flush) flush->pack(*pool_);
      flushes.push_back(flush);
      router.move_on();
    }
    clear();
    return flushes;
  }

  void clear() {
    for (Part& part : parts_) part.flush = nullptr;
    bytes_ = 0;
  }

 private:
  struct Part {
    Part(const TopicInfo& topic, Partitioner partitioner) : router{topic, std::move(partitioner)} {}

    Router router;
    std::shared_ptr<Flush> flush;
  };

  EventLoop& loop_;
  WriterOptions options_;
  std::shared_ptr<BufferPool> pool_;
  std::deque<Part> parts_;
  std::size_t bytes_ = 0;
};

}  // namespace runnel::producer
