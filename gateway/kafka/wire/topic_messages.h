#pragma once

#include "gateway/kafka/wire/api.h"

// The messages that manage topics.
namespace runnel::kafka {

struct Config {
  std::string name;
  NullableText value;
};

enum class ResourceType : std::int8_t { topic = 2, broker = 4 };

struct ResourceStatus {
  Code error = Code::none;
  NullableText message;
  ResourceType type = ResourceType::topic;
  std::string name;
};

struct CreateTopics {
  static constexpr Api api{.key = 19, .last = 4};

  struct Placement {
    std::int32_t partition = 0;
    std::vector<std::int32_t> nodes;
  };

  struct Topic {
    std::string name;
    std::int32_t partitions = -1;
    std::int16_t replicas = -1;
    std::vector<Placement> placements;
    std::vector<Config> configs;
  };

  struct Outcome {
    std::string name;
    Code error = Code::none;
    NullableText message;
    void versions(auto& field) const { field(message, 1); }
  };

  struct Response {
    std::int32_t throttle_ms = 0;
    std::vector<Outcome> topics;
    void versions(auto& field) const { field(throttle_ms, 2); }
  };

  std::vector<Topic> topics;
  std::int32_t timeout_ms = 0;
  bool only_validate = false;
  void versions(auto& field) const { field(only_validate, 1); }
};

struct DeleteTopics {
  static constexpr Api api{.key = 20, .last = 3};

  struct Response {
    std::int32_t throttle_ms = 0;
    std::vector<NamedStatus> topics;
    void versions(auto& field) const { field(throttle_ms, 1); }
  };

  std::vector<std::string> topics;
  std::int32_t timeout_ms = 0;
};

struct CreatePartitions {
  static constexpr Api api{.key = 37, .last = 1};

  struct Placement {
    std::vector<std::int32_t> nodes;
  };

  struct Topic {
    std::string name;
    std::int32_t partitions = 0;
    std::optional<std::vector<Placement>> placements;
  };

  struct Outcome {
    std::string name;
    Code error = Code::none;
    NullableText message;
  };

  struct Response {
    std::int32_t throttle_ms = 0;
    std::vector<Outcome> topics;
  };

  std::vector<Topic> topics;
  std::int32_t timeout_ms = 0;
  bool only_validate = false;
};

struct DeleteRecords {
  static constexpr Api api{.key = 21, .last = 1};

  struct Partition {
    std::int32_t index = 0;
    std::int64_t offset = 0;
  };

  struct Outcome {
    std::int32_t index = 0;
    std::int64_t first_offset = -1;
    Code error = Code::none;
  };

  struct Response {
    std::int32_t throttle_ms = 0;
    std::vector<OfTopic<Outcome>> topics;
  };

  std::vector<OfTopic<Partition>> topics;
  std::int32_t timeout_ms = 0;
};

enum class ConfigSource : std::int8_t { topic = 1, by_default = 5 };

struct DescribeConfigs {
  static constexpr Api api{.key = 32, .last = 2};

  struct Resource {
    ResourceType type = ResourceType::topic;
    std::string name;
    std::optional<std::vector<std::string>> keys;
  };

  struct Synonym {
    std::string name;
    NullableText value;
    ConfigSource source = ConfigSource::topic;
  };

  struct Entry {
    std::string name;
    NullableText value;
    bool is_read_only = false;
    bool is_default = false;
    ConfigSource source = ConfigSource::topic;
    bool is_sensitive = false;
    std::vector<Synonym> synonyms;
    void versions(auto& field) const {
      field(is_default, 0, 0);
      field(source, 1);
      field(synonyms, 1);
    }
  };

  struct Outcome {
    ResourceStatus status;
    std::vector<Entry> entries;
  };

  struct Response {
    std::int32_t throttle_ms = 0;
    std::vector<Outcome> resources;
  };

  std::vector<Resource> resources;
  bool with_synonyms = false;
  void versions(auto& field) const { field(with_synonyms, 1); }
};

struct AlterConfigs {
  static constexpr Api api{.key = 33, .last = 1};

  struct Resource {
    ResourceType type = ResourceType::topic;
    std::string name;
    std::vector<Config> configs;
  };

  struct Response {
    std::int32_t throttle_ms = 0;
    std::vector<ResourceStatus> resources;
  };

  std::vector<Resource> resources;
  bool only_validate = false;
};

enum class ConfigOperation : std::int8_t { set, remove, append, subtract };

struct IncrementalAlterConfigs {
  static constexpr Api api{.key = 44, .last = 0};

  struct Change {
    std::string name;
    ConfigOperation operation = ConfigOperation::set;
    NullableText value;
  };

  struct Resource {
    ResourceType type = ResourceType::topic;
    std::string name;
    std::vector<Change> changes;
  };

  using Response = AlterConfigs::Response;

  std::vector<Resource> resources;
  bool only_validate = false;
};

}  // namespace runnel::kafka
