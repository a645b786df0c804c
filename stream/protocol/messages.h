#pragma once

#include <runnel/format/batch.h>
#include <runnel/topic.h>

#include "format/summary.h"
#include "format/wire.h"
#include "stream/base/errors.h"

// Conversions between the library's types and wire messages.
namespace runnel {

/// A topic as a client found it, with the key that later requests name it by.
struct KnownTopic {
  std::uint64_t key = 0;
  TopicInfo info;
  /// What a gateway keeps with it.
  std::string note{};

  [[nodiscard]] std::uint32_t partitions() const {
    return static_cast<std::uint32_t>(info.partitions.size());
  }
};

KnownTopic from_wire(const wire::TopicStateT& topic);
std::unique_ptr<wire::SettingsT> to_wire(const TopicSettings& settings);

wire::FailureT to_wire(const Error& error);
Error from_wire(const wire::FailureT& failure);

wire::Extent to_wire(const format::Extent& extent);
format::Extent from_wire(const wire::Extent& extent);

wire::Summary to_wire(const format::Summary& summary);
format::Summary from_wire(const wire::Summary& summary);

/// What a batch takes once it is read.
inline std::uint64_t memory_of(const wire::Notification& item) {
  const wire::Summary& summary = item.summary();
  return item.extent().num_bytes() + summary.unpacked_bytes() +
         (summary.holes() > 0 ? item.extent().new_records() * sizeof(Offset) : 0);
}

/// The topic's new state, if the message is that of its alteration.
std::optional<KnownTopic> alteration_in(const wire::Message& message);

wire::LocateT locate_request(std::uint64_t topic, std::vector<std::uint32_t> partitions, From from);

/// Throws out_of_range unless a topic with `count` partitions has this one.
void check_partition(std::string_view topic, std::uint32_t partition, std::size_t count);

/// The broker no longer knows a deleted topic's name, so the client puts it back into the error.
Error naming_topic(const Error& error, std::string_view topic);
Error fenced_from(std::string_view topic);

}  // namespace runnel
