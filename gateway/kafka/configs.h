#pragma once

#include <runnel/topic.h>

#include <map>

#include "gateway/kafka/wire/topic_messages.h"

// Kafka's settings of a topic, and what they are in Runnel.
namespace runnel::kafka {

/// By Kafka's names. Only those that are not at their defaults.
using Configs = std::map<std::string, std::string>;

/// The form in which they are kept with the topic. It is never empty.
std::string to_note(const Configs& configs);
/// What Kafka clients have set. Where the topic's own settings differ, those count.
Configs configs_of(const TopicInfo& topic, std::string_view note);
/// The broker's defaults, for a topic with so many partitions.
Configs configs_of(const TopicSettings& defaults, std::size_t partitions);
/// Throws Refusal if `configs` limit the size of each of several partitions.
void refuse_size_for_each(const Configs& configs, std::size_t partitions);
/// Throws Refusal for one that is not valid, or that Runnel would not honour. What `configs` leave
/// out is absent.
TopicSettings settings_for(const Configs& configs, std::size_t partitions, Durability durability);
/// The same for a topic that has `before`. What is left out goes back to its default.
TopicSettings changes_for(const Configs& before, const Configs& after, const TopicInfo& topic);

void apply(Configs& configs, const IncrementalAlterConfigs::Change& change);
/// With the defaults.
std::vector<DescribeConfigs::Entry> describe(const Configs& configs);
/// Those of the broker that tools ask for.
std::vector<DescribeConfigs::Entry> describe_broker(const TopicSettings& defaults,
                                                    bool auto_create);
/// The most that one batch from a producer may have, as it is sent.
std::size_t max_batch_bytes(const Configs& configs);

}  // namespace runnel::kafka
