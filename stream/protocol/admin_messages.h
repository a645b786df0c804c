#pragma once

#include <runnel/client_options.h>
#include <runnel/group.h>
#include <runnel/stats.h>

#include <set>

#include "stream/protocol/messages.h"

// What the blocking and the non-blocking clients send to manage a store, and what they get back.
// The requests throw invalid_name.
namespace runnel {

/// Only the first needs the right to manage. A broker may refuse to make a topic on its first use.
enum class Creation : std::uint8_t { asked_for, for_a_writer, on_first_use };

/// How often a client asks whether a compaction is done.
inline constexpr std::chrono::milliseconds compaction_poll_interval{20};

wire::CreateTopicT create_request(std::string_view topic, const TopicSettings& settings,
                                  Creation creation = Creation::asked_for);
wire::DescribeTopicT describe_topic_request(std::string_view topic);
wire::AlterTopicT alter_request(std::string_view topic, const TopicSettings& settings);
wire::DescribeGroupT describe_group_request(std::string_view group);
/// Returns whether there is another page, which `request` then asks for.
bool add_page(wire::GroupT& group, wire::GroupT page, wire::DescribeGroupT& request);
/// `topics` are keys.
wire::ResetGroupT reset_request(std::string_view group, const std::vector<std::uint64_t>& topics,
                                std::optional<std::uint32_t> partition, From to);

/// These two throw `conflict` unless the group has that member or topic.
wire::EvictMemberT evict_request(const GroupInfo& group, std::string_view member);
wire::ForgetTopicT forget_request(const GroupInfo& group, const KnownTopic& topic);

std::vector<TopicInfo> from_wire(const wire::TopicPageT& page);
GroupInfo from_wire(wire::GroupT group);
BrokerStats from_wire(const wire::StatsT& sent);

std::set<std::string> topics_of(const GroupInfo& group);
/// The client does this, since a network file system could keep the broker's thread waiting.
void measure_disk(const ConnectionInfo& connection, BrokerStats& stats);

}  // namespace runnel
