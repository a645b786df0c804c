#include "producer/engine/router.h"

#include "stream/base/random.h"

namespace runnel::producer {

Router::Router(const TopicInfo& topic, Partitioner partitioner)
    : topic_{topic.name},
      count_{static_cast<std::uint32_t>(topic.partitions.size())},
      partitioner_{std::move(partitioner)} {
  // Short-lived writers must not all begin with the same partition.
  const auto first = static_cast<std::uint32_t>((random_id() >> 1) % count_);
  for (std::uint32_t rank = 0; rank < count_; ++rank)
    loads_.push({0, rank, (first + rank) % count_});
}

void Router::move_on() {
  if (stay_bytes_ == 0) return;
  Load load = loads_.top();
  loads_.pop();
  load.bytes += std::exchange(stay_bytes_, 0);
  loads_.push(load);
}

void Router::throw_too_large(std::size_t bytes) {
  throw make_error(ErrorCode::record_too_large, "a record of {} bytes is over the limit of 64 MiB",
                   bytes);
}

}  // namespace runnel::producer
