#pragma once

#include "gateway/kafka/wire/api.h"

// The messages about groups and their positions.
namespace runnel::kafka {

struct NamedBytes {
  std::string name;
  Bytes content;
  bool operator==(const NamedBytes&) const = default;
};

struct PartitionStatus {
  std::int32_t index = 0;
  Code error = Code::none;
};

struct JoinGroup {
  static constexpr Api api{.key = 11, .last = 5};

  struct Member {
    std::string id;
    NullableText instance;
    Bytes metadata;
    void versions(auto& field) const { field(instance, 5); }
  };

  struct Response {
    std::int32_t throttle_ms = 0;
    Code error = Code::none;
    std::int32_t generation = -1;
    std::string protocol;
    std::string leader;
    std::string member;
    std::vector<Member> members;
    void versions(auto& field) const { field(throttle_ms, 2); }
  };

  std::string group;
  std::int32_t session_timeout_ms = 0;
  std::int32_t rebalance_timeout_ms = -1;
  std::string member;
  NullableText instance;
  std::string protocol_type;
  std::vector<NamedBytes> protocols;
  void versions(auto& field) const {
    field(rebalance_timeout_ms, 1);
    field(instance, 5);
  }
};

struct SyncGroup {
  static constexpr Api api{.key = 14, .last = 3};

  struct Response {
    std::int32_t throttle_ms = 0;
    Code error = Code::none;
    Bytes assignment;
    void versions(auto& field) const { field(throttle_ms, 1); }
  };

  std::string group;
  std::int32_t generation = 0;
  std::string member;
  NullableText instance;
  std::vector<NamedBytes> assignments;
  void versions(auto& field) const { field(instance, 3); }
};

struct Heartbeat {
  static constexpr Api api{.key = 12, .last = 3};

  struct Response {
    std::int32_t throttle_ms = 0;
    Code error = Code::none;
    void versions(auto& field) const { field(throttle_ms, 1); }
  };

  std::string group;
  std::int32_t generation = 0;
  std::string member;
  NullableText instance;
  void versions(auto& field) const { field(instance, 3); }
};

struct LeaveGroup {
  static constexpr Api api{.key = 13, .last = 3};

  struct Member {
    std::string id;
    NullableText instance;
  };

  struct Outcome {
    std::string id;
    NullableText instance;
    Code error = Code::none;
  };

  struct Response {
    std::int32_t throttle_ms = 0;
    Code error = Code::none;
    std::vector<Outcome> members;
    void versions(auto& field) const {
      field(throttle_ms, 1);
      field(members, 3);
    }
  };

  std::string group;
  std::string member;
  std::vector<Member> members;
  void versions(auto& field) const {
    field(member, 0, 2);
    field(members, 3);
  }
};

struct OffsetCommit {
  static constexpr Api api{.key = 8, .last = 7};

  struct Partition {
    std::int32_t index = 0;
    std::int64_t offset = 0;
    std::int32_t leader_epoch = -1;
    std::int64_t time = -1;
    std::string metadata;
    void versions(auto& field) const {
      field(leader_epoch, 6);
      field(time, 1, 1);
    }
  };

  struct Response {
    std::int32_t throttle_ms = 0;
    std::vector<OfTopic<PartitionStatus>> topics;
    void versions(auto& field) const { field(throttle_ms, 3); }
  };

  std::string group;
  std::int32_t generation = -1;
  std::string member;
  NullableText instance;
  std::int64_t retention_ms = -1;
  std::vector<OfTopic<Partition>> topics;
  void versions(auto& field) const {
    field(generation, 1);
    field(member, 1);
    field(instance, 7);
    field(retention_ms, 2, 4);
  }
};

struct OffsetFetch {
  static constexpr Api api{.key = 9, .last = 5};

  struct Outcome {
    std::int32_t index = 0;
    std::int64_t offset = -1;
    std::int32_t leader_epoch = -1;
    std::string metadata;
    Code error = Code::none;
    void versions(auto& field) const { field(leader_epoch, 5); }
  };

  struct Response {
    std::int32_t throttle_ms = 0;
    std::vector<OfTopic<Outcome>> topics;
    Code error = Code::none;
    void versions(auto& field) const {
      field(throttle_ms, 3);
      field(error, 2);
    }
  };

  std::string group;
  std::optional<std::vector<OfTopic<std::int32_t>>> topics;
};

struct OffsetDelete {
  static constexpr Api api{.key = 47, .last = 0};

  struct Response {
    Code error = Code::none;
    std::int32_t throttle_ms = 0;
    std::vector<OfTopic<PartitionStatus>> topics;
  };

  std::string group;
  std::vector<OfTopic<std::int32_t>> topics;
};

struct ListGroups {
  static constexpr Api api{.key = 16, .last = 5, .flexible_from = 3};

  struct Group {
    std::string name;
    std::string protocol_type;
    std::string state;
    std::string type = "classic";
    void versions(auto& field) const {
      field(state, 4);
      field(type, 5);
    }
  };

  struct Response {
    std::int32_t throttle_ms = 0;
    Code error = Code::none;
    std::vector<Group> groups;
    void versions(auto& field) const { field(throttle_ms, 1); }
  };

  std::vector<std::string> states;
  std::vector<std::string> types;
  void versions(auto& field) const {
    field(states, 4);
    field(types, 5);
  }
};

/// kafka-python 2.0 misreads version 3.
struct DescribeGroups {
  static constexpr Api api{.key = 15, .last = 2};

  struct Member {
    std::string id;
    std::string client;
    std::string host;
    Bytes metadata;
    Bytes assignment;
  };

  struct Group {
    Code error = Code::none;
    std::string name;
    std::string state;
    std::string protocol_type;
    std::string protocol;
    std::vector<Member> members;
  };

  struct Response {
    std::int32_t throttle_ms = 0;
    std::vector<Group> groups;
    void versions(auto& field) const { field(throttle_ms, 1); }
  };

  std::vector<std::string> groups;
};

struct DeleteGroups {
  static constexpr Api api{.key = 42, .last = 1};

  struct Response {
    std::int32_t throttle_ms = 0;
    std::vector<NamedStatus> groups;
  };

  std::vector<std::string> groups;
};

}  // namespace runnel::kafka
