#pragma once

#include "gateway/kafka/wire/api.h"

// The messages with which a client gets in, and finds its way.
namespace runnel::kafka {

struct ApiVersions {
  static constexpr Api api{.key = 18, .last = 4, .flexible_from = 3};

  struct Range {
    std::int16_t key = 0;
    std::int16_t first = 0;
    std::int16_t last = 0;
  };

  struct Response {
    Code error = Code::none;
    std::vector<Range> ranges;
    std::int32_t throttle_ms = 0;
    void versions(auto& field) const { field(throttle_ms, 1); }
  };

  std::string software;
  std::string software_version;
  void versions(auto& field) const {
    field(software, 3);
    field(software_version, 3);
  }
};

struct SaslHandshake {
  static constexpr Api api{.key = 17, .last = 1};

  struct Response {
    Code error = Code::none;
    std::vector<std::string> mechanisms;
  };

  std::string mechanism;
};

struct SaslAuthenticate {
  static constexpr Api api{.key = 36, .last = 1};

  struct Response {
    Code error = Code::none;
    NullableText message;
    Bytes reply;
    std::int64_t lifetime_ms = 0;
    void versions(auto& field) const { field(lifetime_ms, 1); }
  };

  Bytes step;
};

struct Metadata {
  static constexpr Api api{.key = 3, .last = 8};

  struct Broker {
    std::int32_t node = the_node;
    std::string host;
    std::int32_t port = 0;
    NullableText rack;
    void versions(auto& field) const { field(rack, 1); }
  };

  struct Partition {
    Code error = Code::none;
    std::int32_t index = 0;
    std::int32_t leader = the_node;
    std::int32_t leader_epoch = -1;
    std::vector<std::int32_t> replicas = {the_node};
    std::vector<std::int32_t> replicas_in_sync = {the_node};
    std::vector<std::int32_t> replicas_offline;
    void versions(auto& field) const {
      field(leader_epoch, 7);
      field(replicas_offline, 5);
    }
  };

  struct Topic {
    Code error = Code::none;
    std::string name;
    bool is_internal = false;
    std::vector<Partition> partitions;
    std::int32_t operations = INT32_MIN;
    void versions(auto& field) const {
      field(is_internal, 1);
      field(operations, 8);
    }
  };

  struct Response {
    std::int32_t throttle_ms = 0;
    std::vector<Broker> brokers;
    std::string cluster;
    std::int32_t controller = the_node;
    std::vector<Topic> topics;
    std::int32_t operations = INT32_MIN;
    void versions(auto& field) const {
      field(throttle_ms, 3);
      field(cluster, 2);
      field(controller, 1);
      field(operations, 8);
    }
  };

  std::optional<std::vector<std::string>> topics;
  bool may_create = true;
  bool with_cluster_operations = false;
  bool with_topic_operations = false;
  void versions(auto& field) const {
    field(may_create, 4);
    field(with_cluster_operations, 8);
    field(with_topic_operations, 8);
  }
};

struct FindCoordinator {
  static constexpr Api api{.key = 10, .last = 2};

  struct Response {
    std::int32_t throttle_ms = 0;
    Code error = Code::none;
    NullableText message;
    std::int32_t node = the_node;
    std::string host;
    std::int32_t port = 0;
    void versions(auto& field) const {
      field(throttle_ms, 1);
      field(message, 1);
    }
  };

  std::string name;
  bool is_for_transactions = false;
  void versions(auto& field) const { field(is_for_transactions, 1); }
};

}  // namespace runnel::kafka
