#pragma once

#include <runnel/topic.h>

#include <map>

#include "gateway/kafka/wire/topic_messages.h"

// Kafka's settings of a topic, and what they are in Runnel.
namespace runnel::kafka {

/// The settings that are not at their defaults, by Kafka's names.
using Configs = std::map<std::string, std::string>;

/// The note for a topic that gets `configs`. It has only those that cannot be read off the topic's
/// own settings: the ones that Runnel lacks, and spellings such as `gzip` for zstd. It is never
/// empty.
std::string to_note(const Configs& configs, std::size_t partitions);
/// The topic's settings as Kafka names them, with its note's. A spelling in the note counts only
/// while it still means what the topic has.
Configs configs_of(const TopicInfo& topic, std::string_view note);
/// The broker's defaults, for a topic with so many partitions.
Configs configs_of(const TopicSettings& defaults, std::size_t partitions);
/// Throws Refusal if `configs` limit the size of each of several partitions.
void refuse_size_for_each(const Configs& configs, std::size_t partitions);
/// Turns Kafka's settings into Runnel's, and leaves out what `configs` leave out. Throws Refusal
/// for a setting that is not valid, or that Runnel would not honour.
TopicSettings settings_for(const Configs& configs, std::size_t partitions, Durability durability);
/// The same for a topic that has `before`. What is left out goes back to its default.
TopicSettings changes_for(const Configs& before, const Configs& after, const TopicInfo& topic);

void apply(Configs& configs, const IncrementalAlterConfigs::Change& change);
/// Lists every setting, with its default where `configs` have none.
std::vector<DescribeConfigs::Entry> describe(const Configs& configs);
/// The settings of a broker that Kafka's tools ask for.
std::vector<DescribeConfigs::Entry> describe_broker(const TopicSettings& defaults,
                                                    bool auto_create);
/// The most that one batch from a producer may have, as it is sent.
std::size_t max_batch_bytes(const Configs& configs);

}  // namespace runnel::kafka
