#pragma once

#include "gateway/kafka/wire/api.h"
#include "stream/base/rights.h"

// What the members of a group of consumers tell each other, inside the bytes that they pass
// through the coordinator.
namespace runnel::kafka {

inline constexpr std::string_view consumer_protocol_type = "consumer";

/// Nothing if the bytes are not a subscription.
std::optional<std::vector<std::string>> topics_in(const Bytes& subscription);
/// Empty if the bytes are not an assignment.
std::vector<OfTopic<std::int32_t>> shares_in(const Bytes& assignment);

/// Takes the topics that a user may not know of out of subscriptions and assignments.
class TopicFilter {
 public:
  /// An assignor's own data, and the bytes of a group that is not one of consumers, may name any
  /// topic. An onlooker never gets such bytes. A member needs them, so they are withheld from it
  /// only where they are seen to name a hidden topic.
  enum class Role : std::uint8_t { onlooker, member };

  TopicFilter(const KnownUser& user, Role role, bool is_of_consumers)
      : user_{user}, role_{role}, is_of_consumers_{is_of_consumers} {}

  void filter_subscription(Bytes& subscription, std::string_view assignor) const;
  void filter_assignment(Bytes& assignment) const;

 private:
  /// `hide` returns whether it has found a topic to take out of the message.
  template <class Message, class Hide>
  void filter(Bytes& bytes, const Hide& hide) const;
  [[nodiscard]] bool hides(const std::string& topic) const;
  bool hide_in(std::vector<OfTopic<std::int32_t>>& shares) const;

  const KnownUser& user_;
  Role role_;
  bool is_of_consumers_;
};

}  // namespace runnel::kafka
