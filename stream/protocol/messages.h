#pragma once

#include <runnel/format/batch.h>
#include <runnel/topic.h>

#include "format/wire.h"
#include "stream/base/errors.h"

// Conversions between the library's types and wire messages.
namespace runnel {

/// A topic as a client found it, with the key that later requests name it by.
struct KnownTopic {
  std::uint64_t key = 0;
  TopicInfo info;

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

wire::LocateT locate_request(std::uint64_t topic, std::vector<std::uint32_t> partitions, From from);

/// Throws out_of_range unless a topic with `count` partitions has this one.
void check_partition(std::string_view topic, std::uint32_t partition, std::size_t count);

/// The broker no longer knows a deleted topic's name, so the client puts it back into the error.
Error naming_topic(const Error& error, std::string_view topic);
Error fenced_from(std::string_view topic);

}  // namespace runnel
