// What the note of a topic keeps of Kafka's settings.
#include <gtest/gtest.h>

#include "gateway/kafka/configs.h"
#include "stream/base/topic_settings.h"

namespace runnel::kafka {
namespace {

TopicInfo topic_made_with(const Configs& configs) {
  const TopicSettings settings = settings_for(configs, 1, Durability::durable);
  TopicInfo topic;
  topic.partitions.resize(1);
  for_each_topic_setting([&](const auto& setting) {
    if (settings.*setting.wanted) topic.*setting.value = *(settings.*setting.wanted);
  });
  return topic;
}

TEST(KafkaConfigs, NoteHasNoValueThatTheTopicHasItself) {
  EXPECT_EQ(to_note({{"compression.type", "lz4"},
                     {"retention.bytes", "1000"},
                     {"retention.ms", "5000"},
                     {"segment.bytes", "8192"},
                     {"segment.ms", "7"}},
                    1),
            "kafka\nsegment.ms=7");
  EXPECT_EQ(to_note({{"cleanup.policy", "compact"},
                     {"delete.retention.ms", "5"},
                     {"min.compaction.lag.ms", "6"}},
                    1),
            "kafka");
}

TEST(KafkaConfigs, EachCombinationComesBackAsItWasSetAlsoFromANoteOfVersion2) {
  const std::map<std::string, std::vector<std::string>> choices{
      {"cleanup.policy", {"delete", "compact", "compact,delete"}},
      {"compression.type", {"producer", "gzip", "zstd"}},
      {"min.compaction.lag.ms", {"0", "5000"}},
      {"retention.bytes", {"0", "1000"}},
      {"retention.ms", {"-1", "5000"}},
      {"segment.bytes", {"100", "8192"}}};
  std::vector<Configs> all(1);
  for (const auto& [name, values] : choices) {
    for (const Configs& without : std::vector{all}) {
      for (const std::string& value : values) all.emplace_back(without)[name] = value;
    }
  }
  for (const Configs& configs : all) {
    std::string whole_note = "kafka";
    for (const auto& [name, value] : configs) whole_note += fmt::format("\n{}={}", name, value);
    const TopicInfo topic = topic_made_with(configs);
    ASSERT_EQ(configs_of(topic, to_note(configs, 1)), configs);
    ASSERT_EQ(configs_of(topic, whole_note), configs);
  }
}

}  // namespace
}  // namespace runnel::kafka
