#include "producer/engine/router.h"

#include "stream/base/random.h"

namespace runnel::producer {

Router::Router(const TopicInfo& topic, Partitioner partitioner)
    : topic_{topic.name}, partitioner_{std::move(partitioner)} {
  follow(topic);
}

void Router::follow(const TopicInfo& topic) {
  needs_key_ = topic.compact;
  const auto count = static_cast<std::uint32_t>(topic.partitions.size());
  if (count <= count_) return;
  loads_ = {};
  stay_bytes_ = 0;
  // Short-lived writers must not all begin with the same partition.
  const auto first = static_cast<std::uint32_t>((random_id() >> 1) % count);
  for (std::uint32_t rank = 0; rank < count; ++rank) loads_.push({0, rank, (first + rank) % count});
  count_ = count;
}

void Router::move_on() {
  if (stay_bytes_ == 0) return;
  Load load = loads_.top();
  loads_.pop();
  load.bytes += std::exchange(stay_bytes_, 0);
  loads_.push(load);
}

void Router::throw_keyless() const {
  throw make_error(ErrorCode::invalid_argument,
                   "topic {} is compacted by key, and this record has no key", quote(topic_));
}

void Router::throw_too_large(std::size_t bytes) {
  throw make_error(ErrorCode::record_too_large, "a record of {} bytes is over the limit of 64 MiB",
                   bytes);
}

}  // namespace runnel::producer
