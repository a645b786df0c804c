#pragma once

#include <runnel/format/segment.h>
#include <runnel/writer_options.h>

#include "stream/base/random.h"
#include "stream/protocol/connection.h"

namespace runnel::producer {

/// A writer as the broker knows it, and the messages and headers that name it.
struct WriterIdentity {
  KnownTopic topic;
  WriterId writer{random_id()};

  template <class Request>
  [[nodiscard]] Request request() const {
    return {.topic = topic.key, .writer = raw(writer)};
  }

  [[nodiscard]] wire::RegisterProducerT registration(const WriterOptions& options) const {
    return {.topic = topic.key,
            .writer = raw(writer),
            .exclusive = options.excludes_others(),
            .take_over = options.take_over};
  }

  /// `abandoned` says that the writer gives up records that it has not committed.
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
                 SegmentId segment, const std::vector<format::Extent>& extents,
                 std::span<const format::Summary> summaries = {}) const {
    auto flush = std::make_unique<wire::FlushT>(request<wire::FlushT>());
    flush->sequence = sequence;
    flush->answered_sequence = answered;
    flush->segment = raw(segment);
    for (const format::Extent& extent : extents) flush->extents.push_back(to_wire(extent));
    for (const format::Summary& summary : summaries) flush->summaries.push_back(to_wire(summary));
    notify.flushes.push_back(std::move(flush));
  }
};

/// Call it on the loop.
inline void register_writer(Connection& connection, KnownTopic topic,
                            std::function<void(Result<WriterIdentity>)> done,
                            const WriterOptions& options = {}) {
  const WriterIdentity identity{std::move(topic)};
  connection.call(identity.registration(options), [&connection, identity, done = std::move(done)](
                                                      const Result<wire::DoneT>& answer) {
    if (answer) return done(identity);
    if (answer.error().outcome() == Outcome::unknown) connection.deregister(identity.farewell());
    done(tl::unexpected{answer.error()});
  });
}

}  // namespace runnel::producer
