#pragma once

#include <runnel/format/segment.h>

#include "stream/client.h"
#include "stream/credentials.h"

namespace runnel::producer {

/// A writer as the broker knows it, and the messages and headers that name it.
struct Registration {
  KnownTopic topic;
  WriterId writer{random_id()};

  template <class Request>
  [[nodiscard]] Request request() const {
    return {.topic = topic.key, .writer = raw(writer)};
  }

  /// `abandoned` says that it gives up records.
  [[nodiscard]] wire::DeregisterProducerT farewell(bool abandoned = false) const {
    return {.topic = topic.key, .writer = raw(writer), .abandoned = abandoned};
  }

  [[nodiscard]] bool buffered() const { return topic.info.durability == Durability::buffered; }

  [[nodiscard]] std::string segment_header(SegmentId segment) const {
    return format::encode_segment_header(
        {.buffered = static_cast<std::uint8_t>(buffered()),
         .partitions = static_cast<std::uint16_t>(topic.partitions()),
         .topic = topic.info.id,
         .segment = segment,
         .writer = writer},
        topic.info.name);
  }

  void add_flush(wire::NotifyT& notify, std::uint64_t sequence, std::uint64_t answered,
                 SegmentId segment, const std::vector<format::Extent>& extents) const {
    auto flush = std::make_unique<wire::FlushT>(request<wire::FlushT>());
    flush->sequence = sequence;
    flush->answered_sequence = answered;
    flush->segment = raw(segment);
    for (const format::Extent& extent : extents) flush->extents.push_back(to_wire(extent));
    notify.flushes.push_back(std::move(flush));
  }
};

inline Registration register_writer(Client& client, KnownTopic topic) {
  Registration registration{std::move(topic)};
  try {
    client.request(registration.request<wire::RegisterProducerT>());
  } catch (const Error& error) {
    if (error.outcome() == Outcome::unknown) client.deregister_soon(registration.farewell());
    throw;
  }
  return registration;
}

}  // namespace runnel::producer
