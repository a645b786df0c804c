#include "stream/protocol/messages.h"

#include <algorithm>

#include "stream/base/topic_settings.h"

namespace runnel {

KnownTopic from_wire(const wire::TopicStateT& topic) {
  KnownTopic known{.key = topic.key, .info = {}, .note = topic.note};
  TopicInfo& info = known.info;
  if (!topic.settings || topic.id.size() != info.id.bytes.size() || topic.end_offsets.empty() ||
      topic.first_offsets.size() != topic.end_offsets.size()) {
    throw Error{ErrorCode::protocol, "the broker sent an incomplete description of a topic"};
  }
  const wire::SettingsT& settings = *topic.settings;
  info.name = topic.name;
  std::ranges::copy(topic.id, info.id.bytes.begin());
  info.durability = settings.buffered.value_or(false) ? Durability::buffered : Durability::durable;
  for_each_topic_setting([&](const auto& setting) {
    if (const auto number = settings.*setting.sent)
      info.*setting.value = setting.from_number(*number);
  });
  for (std::uint32_t index = 0; index < topic.end_offsets.size(); ++index) {
    info.partitions.push_back({index, topic.first_offsets[index], topic.end_offsets[index]});
  }
  info.bytes = topic.bytes;
  info.cold_bytes = topic.cold_bytes;
  info.holes = topic.holes;
  info.committed_bytes = topic.committed_bytes;
  info.open_writers = topic.writers;
  return known;
}

std::unique_ptr<wire::SettingsT> to_wire(const TopicSettings& settings) {
  auto result = std::make_unique<wire::SettingsT>();
  result->partitions = settings.partitions;
  if (settings.durability) result->buffered = settings.durability == Durability::buffered;
  for_each_topic_setting([&](const auto& setting) {
    if (const auto value = settings.*setting.wanted)
      *result.*setting.sent = setting.to_number(*value);
  });
  return result;
}

wire::FailureT to_wire(const Error& error) {
  return {.code = raw(error.code()),
          .message = error.what(),
          .outcome_unknown = error.outcome() == Outcome::unknown};
}

Error from_wire(const wire::FailureT& failure) {
  return {ErrorCode{failure.code}, failure.message,
          failure.outcome_unknown ? Outcome::unknown : Outcome::failed};
}

wire::Extent to_wire(const format::Extent& extent) {
  return {extent.partition, extent.new_records, extent.num_bytes, raw(extent.file_offset)};
}

format::Extent from_wire(const wire::Extent& extent) {
  return {extent.partition(), extent.new_records(), extent.num_bytes(),
          FilePosition{extent.file_offset()}};
}

wire::Summary to_wire(const format::Summary& summary) {
  return {summary.earliest.time_since_epoch().count(), summary.latest.time_since_epoch().count(),
          summary.holes, summary.unpacked_bytes};
}

format::Summary from_wire(const wire::Summary& summary) {
  return {Timestamp{std::chrono::nanoseconds{summary.earliest_ns()}},
          Timestamp{std::chrono::nanoseconds{summary.latest_ns()}}, summary.holes(),
          summary.unpacked_bytes()};
}

std::optional<KnownTopic> alteration_in(const wire::Message& message) {
  const auto* const altered = message.AsTopicAltered();
  if (altered == nullptr || !altered->topic) return std::nullopt;
  return from_wire(*altered->topic);
}

wire::LocateT locate_request(std::uint64_t topic, std::vector<std::uint32_t> partitions,
                             From from) {
  static_assert(raw(From::Kind::event_time) == raw(wire::Origin::EventTime));
  return {.topic = topic,
          .partitions = std::move(partitions),
          .origin = wire::Origin{raw(from.kind)},
          .value = from.value};
}

void check_partition(std::string_view topic, std::uint32_t partition, std::size_t count) {
  if (partition >= count) {
    throw make_error(ErrorCode::out_of_range, "topic {} has no partition {}: its last is {}",
                     quote(topic), partition, count - 1);
  }
}

Error naming_topic(const Error& error, std::string_view topic) {
  if (error.code() != ErrorCode::topic_deleted) return error;
  return make_error(ErrorCode::topic_deleted, "topic {} was deleted", quote(topic));
}

Error fenced_from(std::string_view topic) {
  return make_error(ErrorCode::fenced, "another writer has taken over topic {}", quote(topic));
}

}  // namespace runnel
