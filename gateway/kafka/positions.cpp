// Storing, fetching and deleting a group's positions.
#include "gateway/kafka/call.h"
#include "gateway/kafka/wire/consumer_protocol.h"

namespace runnel::kafka {
namespace {

constexpr std::size_t max_metadata_bytes = 4096;
// A conflict is reported as an unknown member. The member then joins again, and learns there that
// native members have the group.
constexpr Meanings about_a_commit{.access_denied = Code::group_authorization_failed,
                                  .conflict = Code::unknown_member_id,
                                  .unavailable = Code::coordinator_not_available};

/// Positions on their way to the broker, each with the place for its answer.
class Storing {
 public:
  Storing(Requester& requester, const std::string& group, const std::string& member = "")
      : requester_{requester}, group_{group} {
    request_.member = Coordinator::number_of(member);
  }

  /// A negative offset stands for none. `status` must stay in place.
  Async<> add(const std::string& name, std::int64_t offset, const std::string& metadata,
              PartitionStatus& status) {
    if (requester_.turn.is_over()) co_await requester_.turn.give_way();
    try {
      requester_.user().require(Right::read, On::topic, name);
      const std::shared_ptr<CachedTopic> topic = requester_.services.topics.find(name);
      co_await topic->require(status.index);
      if (metadata.size() > max_metadata_bytes)
        throw Refusal{Code::offset_metadata_too_large, "it is too long"};
      positions_[{topic->known()->key, status.index}] = std::make_unique<wire::PositionT>(
          wire::PositionT{.topic = topic->known()->key,
                          .partition = static_cast<std::uint32_t>(status.index),
                          .offset = static_cast<Offset>(offset),
                          .note = metadata,
                          .forget = offset < 0});
      waiting_.emplace_back(&name, &status);
    } catch (const std::exception&) {
      const Code error = requester_.current_status(about_a_topic).code;
      status.error = error == Code::request_timed_out ? Code::coordinator_not_available : error;
    }
  }

  /// The request is sent before this first waits, so no rebalance can come between the
  /// coordinator's check and the broker.
  Async<> send(Code objection, const Meanings& meanings) {
    if (objection == Code::none && !waiting_.empty()) {
      request_.group = group_;
      for (auto& [place, position] : positions_) request_.positions.push_back(std::move(position));
      try {
        co_await requester_.admin.ask(std::move(request_));
      } catch (const Error&) {
        objection = requester_.current_status(meanings).code;
      }
    }
    for (const auto& [name, status] : waiting_) {
      if (objection == Code::unknown_topic_or_partition) requester_.services.topics.doubt(*name);
      status->error = objection;
    }
  }

 private:
  Requester& requester_;
  const std::string& group_;
  wire::StorePositionsT request_;
  /// By topic and partition. Of several positions for one partition only the last is sent, since
  /// storing each one takes time from the broker's commits.
  std::map<std::pair<std::uint64_t, std::int32_t>, std::unique_ptr<wire::PositionT>> positions_;
  std::vector<std::pair<const std::string*, PartitionStatus*>> waiting_;
};

std::int32_t index_of(std::int32_t partition) { return partition; }
std::int32_t index_of(const OffsetCommit::Partition& partition) { return partition.index; }

template <class Partition>
std::vector<OfTopic<PartitionStatus>> statuses_for(const std::vector<OfTopic<Partition>>& topics,
                                                   Code error) {
  std::vector<OfTopic<PartitionStatus>> statuses;
  for (const auto& [name, partitions] : topics) {
    auto& of_topic = statuses.emplace_back(OfTopic<PartitionStatus>{name}).partitions;
    for (const Partition& partition : partitions) of_topic.push_back({index_of(partition), error});
  }
  return statuses;
}

OffsetFetch::Outcome position_in(const wire::GroupTopicT* topic, std::int32_t index) {
  OffsetFetch::Outcome outcome{.index = index};
  if (topic == nullptr || index < 0 || index >= std::ssize(topic->positions) ||
      !topic->positioned[index])
    return outcome;
  outcome.offset = static_cast<std::int64_t>(topic->positions[index] + topic->past_ends[index]);
  outcome.metadata = topic->notes[index];
  return outcome;
}

Async<> read_positions(Requester& requester, const std::string& name, wire::GroupT& group) {
  wire::DescribeGroupT request = describe_group_request(name);
  request.with_notes = true;
  request.with_times = false;
  group = co_await requester.admin.read_group(request);
}

std::vector<OfTopic<OffsetFetch::Outcome>> all_positions_in(const wire::GroupT& group) {
  std::vector<OfTopic<OffsetFetch::Outcome>> topics;
  for (const auto& topic : group.topics) {
    auto& outcomes = topics.emplace_back(OfTopic<OffsetFetch::Outcome>{topic->name}).partitions;
    for (std::int32_t index = 0; index < std::ssize(topic->positions); ++index) {
      if (topic->positioned[index]) outcomes.push_back(position_in(topic.get(), index));
    }
    if (outcomes.empty()) topics.pop_back();
  }
  return topics;
}

/// The topics that the members subscribe to. Nothing if that is not known: in a rebalance, or if a
/// member's metadata cannot be read.
std::optional<std::set<std::string>> subscribed_in(
    const std::optional<DescribeGroups::Group>& live) {
  std::set<std::string> all;
  if (!live) return all;
  for (const DescribeGroups::Member& member : live->members) {
    const auto topics = topics_in(member.metadata);
    if (!topics) return std::nullopt;
    all.insert(topics->begin(), topics->end());
  }
  return all;
}

}  // namespace

Async<OffsetCommit::Response> answer(Requester& requester, const OffsetCommit& request) {
  const Code refusal = check_group(requester, request.group, Right::read).code;
  OffsetCommit::Response response{.topics = statuses_for(request.topics, refusal)};
  if (refusal != Code::none) co_return response;
  Storing storing{requester, request.group, request.member};
  for (auto statuses = response.topics.begin(); const auto& [name, partitions] : request.topics) {
    for (auto status = (statuses++)->partitions.begin();
         const OffsetCommit::Partition& partition : partitions) {
      PartitionStatus& own = *status++;
      co_await storing.add(name, partition.offset, partition.metadata, own);
    }
  }
  const Code verdict = requester.services.coordinator.check_commit(request, requester.loop().now());
  co_await storing.send(requester.note_verdict(request.member, verdict), about_a_commit);
  co_return response;
}

Async<OffsetFetch::Response> answer(Requester& requester, const OffsetFetch& request) {
  wire::GroupT group;
  const Status status =
      co_await requester.attempt(read_positions(requester, request.group, group), about_a_group);
  OffsetFetch::Response response{.error = status.code == Code::group_id_not_found ? Code::none
                                                                                  : status.code};
  if (!request.topics) {
    response.topics = all_positions_in(group);
    co_return response;
  }
  std::map<std::string_view, const wire::GroupTopicT*> stored;
  for (const auto& topic : group.topics) stored[topic->name] = topic.get();
  for (std::set<std::pair<std::string_view, std::int32_t>> seen;
       const auto& [name, partitions] : *request.topics) {
    auto& outcomes = response.topics.emplace_back(OfTopic<OffsetFetch::Outcome>{name}).partitions;
    const Code error = response.error != Code::none || requester.user().sees(On::topic, name)
                           ? response.error
                           : Code::topic_authorization_failed;
    for (const std::int32_t index : partitions) {
      if (seen.emplace(name, index).second)
        outcomes.emplace_back(position_in(stored[name], index)).error = error;
    }
  }
  co_return response;
}

Async<OffsetDelete::Response> answer(Requester& requester, const OffsetDelete& request) {
  Status status = check_group(requester, request.group, Right::manage);
  wire::GroupT stored;
  if (status.code == Code::none)
    status =
        co_await requester.attempt(read_positions(requester, request.group, stored), about_a_group);
  if (status.code != Code::none) co_return OffsetDelete::Response{.error = status.code};
  const std::optional<DescribeGroups::Group> live =
      requester.services.coordinator.describe(request.group);
  if (live ? live->protocol_type != consumer_protocol_type : stored.members > 0)
    co_return OffsetDelete::Response{.error = Code::non_empty_group};
  OffsetDelete::Response response{
      .topics = statuses_for(request.topics, Code::group_subscribed_to_topic)};
  Storing storing{requester, request.group};
  const std::string no_metadata;
  const std::optional<std::set<std::string>> subscribed = subscribed_in(live);
  for (auto& [name, statuses] : response.topics) {
    // A user who may not read the topic is refused for that reason, and so does not learn whether
    // the group subscribes to it.
    if (requester.user().may(Right::read, On::topic, name) &&
        (!subscribed || subscribed->contains(name)))
      continue;
    for (PartitionStatus& own : statuses) co_await storing.add(name, -1, no_metadata, own);
  }
  co_await storing.send(Code::none, about_a_group);
  co_return response;
}

}  // namespace runnel::kafka
