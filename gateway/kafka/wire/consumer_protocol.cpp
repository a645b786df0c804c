#include "gateway/kafka/wire/consumer_protocol.h"

#include <algorithm>

namespace runnel::kafka {
namespace {

// A later version only adds fields at the end.
constexpr Version last_consumer_version = 3;

struct Subscription {
  std::vector<std::string> topics;
  Bytes user_data;
  std::vector<OfTopic<std::int32_t>> owned;
  std::int32_t generation = -1;
  NullableText rack;
  void versions(auto& field) const {
    field(owned, 1);
    field(generation, 2);
    field(rack, 3);
  }
};

struct Assignment {
  std::vector<OfTopic<std::int32_t>> shares;
  Bytes user_data;
};

/// Reads what the bytes begin with. Returns false, with a part of it read, if they end too soon.
template <class Message>
bool read_start(std::string_view bytes, Version version, Message& message) try {
  Decoder{bytes, version}(message);
  return true;
} catch (const Malformed&) {
  return false;
}

template <class Message>
bool read_versioned(std::string_view bytes, Version& version, Message& message) {
  if (bytes.size() < sizeof version) return false;
  version = std::clamp<Version>(ByteReader{bytes}.number<Version>(), 0, last_consumer_version);
  return read_start(bytes.substr(sizeof version), version, message);
}

template <class Message>
std::string write_versioned(Version version, Message& message) {
  Encoder encode{version};
  encode(version);
  encode(message);
  return std::string{encode.frame().front().substr(sizeof(std::int32_t))};
}

}  // namespace

std::optional<std::vector<std::string>> topics_in(const Bytes& subscription) {
  Version version = 0;
  std::vector<std::string> topics;
  if (!read_versioned(subscription.bytes, version, topics)) return std::nullopt;
  return topics;
}

std::vector<OfTopic<std::int32_t>> shares_in(const Bytes& assignment) {
  Version version = 0;
  std::vector<OfTopic<std::int32_t>> shares;
  if (!read_versioned(assignment.bytes, version, shares)) return {};
  return shares;
}

bool TopicFilter::hides(const std::string& topic) const { return !user_.sees(On::topic, topic); }

bool TopicFilter::hide_in(std::vector<OfTopic<std::int32_t>>& shares) const {
  return std::erase_if(shares, [this](const auto& share) { return hides(share.name); }) > 0;
}

template <class Message, class Hide>
void TopicFilter::filter(Bytes& bytes, const Hide& hide) const {
  if (user_.sees_all_topics()) return;
  Version version = 0;
  Message message;
  // Some clients send fewer fields than their version has, so a part of a message counts too.
  const bool is_whole = is_of_consumers_ && read_versioned(bytes.bytes, version, message);
  const bool has_hidden = hide(message);
  if (!has_hidden && role_ == Role::member) return;
  message.user_data = {};
  bytes.bytes = is_whole || has_hidden ? write_versioned(version, message) : "";
}

void TopicFilter::filter_subscription(Bytes& subscription, std::string_view assignor) const {
  filter<Subscription>(subscription, [&](Subscription& message) {
    // The data of a sticky assignor begins with the member's last assignment.
    std::vector<OfTopic<std::int32_t>> last;
    if (assignor.ends_with("sticky")) read_start(message.user_data.bytes, 0, last);
    const bool wants_hidden =
        std::erase_if(message.topics, std::bind_front(&TopicFilter::hides, this)) > 0;
    const bool owns_hidden = hide_in(message.owned);
    return wants_hidden || owns_hidden || hide_in(last);
  });
}

void TopicFilter::filter_assignment(Bytes& assignment) const {
  filter<Assignment>(assignment, [this](Assignment& message) { return hide_in(message.shares); });
}

}  // namespace runnel::kafka
