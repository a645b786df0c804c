#pragma once

#include "gateway/kafka/wire/api.h"

// The messages that write, read and find records.
namespace runnel::kafka {

struct InitProducerId {
  static constexpr Api api{.key = 22, .last = 1};

  struct Response {
    std::int32_t throttle_ms = 0;
    Code error = Code::none;
    std::int64_t producer = -1;
    std::int16_t epoch = 0;
  };

  NullableText transaction;
  std::int32_t transaction_timeout_ms = 0;
};

/// Versions 0 to 2 are refused, but librdkafka compresses only if they are offered.
struct Produce {
  static constexpr Api api{.key = 0, .last = 8};

  struct Partition {
    std::int32_t index = 0;
    Batches batches;
  };

  struct RecordError {
    std::int32_t index = 0;
    NullableText message;
  };

  struct Outcome {
    std::int32_t index = 0;
    Code error = Code::none;
    std::int64_t offset = -1;
    std::int64_t append_time = -1;
    std::int64_t first_offset = -1;
    std::vector<RecordError> record_errors;
    NullableText message;
    void versions(auto& field) const {
      field(append_time, 2);
      field(first_offset, 5);
      field(record_errors, 8);
      field(message, 8);
    }
  };

  struct Response {
    std::vector<OfTopic<Outcome>> topics;
    std::int32_t throttle_ms = 0;
    void versions(auto& field) const { field(throttle_ms, 1); }
  };

  NullableText transaction;
  std::int16_t acks = 0;
  std::int32_t timeout_ms = 0;
  std::vector<OfTopic<Partition>> topics;
  void versions(auto& field) const { field(transaction, 3); }
};

/// Earlier versions are understood as far as it takes to refuse them.
struct Fetch {
  static constexpr Api api{.key = 1, .first = 4, .last = 11};

  struct Partition {
    std::int32_t index = 0;
    std::int32_t leader_epoch = -1;
    std::int64_t offset = 0;
    std::int64_t first_offset = -1;
    std::int32_t max_bytes = 0;
    void versions(auto& field) const {
      field(leader_epoch, 9);
      field(first_offset, 5);
    }
  };

  struct Aborted {
    std::int64_t producer = 0;
    std::int64_t offset = 0;
  };

  struct Outcome {
    std::int32_t index = 0;
    Code error = Code::none;
    std::int64_t end_offset = -1;
    std::int64_t stable_offset = -1;
    std::int64_t first_offset = -1;
    std::vector<Aborted> aborted;
    std::int32_t preferred_replica = -1;
    Batches batches;
    void versions(auto& field) const {
      field(stable_offset, 4);
      field(first_offset, 5);
      field(aborted, 4);
      field(preferred_replica, 11);
    }
  };

  struct Response {
    std::int32_t throttle_ms = 0;
    Code error = Code::none;
    std::int32_t session = 0;
    std::vector<OfTopic<Outcome>> topics;
    void versions(auto& field) const {
      field(throttle_ms, 1);
      field(error, 7);
      field(session, 7);
    }
  };

  std::int32_t replica = -1;
  std::int32_t max_wait_ms = 0;
  std::int32_t min_bytes = 0;
  std::int32_t max_bytes = INT32_MAX;
  std::int8_t isolation = 0;
  std::int32_t session = 0;
  std::int32_t session_epoch = -1;
  std::vector<OfTopic<Partition>> topics;
  std::vector<OfTopic<std::int32_t>> forgotten;
  std::string rack;
  void versions(auto& field) const {
    field(max_bytes, 3);
    field(isolation, 4);
    field(session, 7);
    field(session_epoch, 7);
    field(forgotten, 7);
    field(rack, 11);
  }
};

struct ListOffsets {
  static constexpr Api api{.key = 2, .first = 1, .last = 5};

  struct Partition {
    std::int32_t index = 0;
    std::int32_t leader_epoch = -1;
    std::int64_t time = 0;
    void versions(auto& field) const { field(leader_epoch, 4); }
  };

  struct Outcome {
    std::int32_t index = 0;
    Code error = Code::none;
    std::int64_t time = -1;
    std::int64_t offset = -1;
    std::int32_t leader_epoch = -1;
    void versions(auto& field) const { field(leader_epoch, 4); }
  };

  struct Response {
    std::int32_t throttle_ms = 0;
    std::vector<OfTopic<Outcome>> topics;
    void versions(auto& field) const { field(throttle_ms, 2); }
  };

  std::int32_t replica = -1;
  std::int8_t isolation = 0;
  std::vector<OfTopic<Partition>> topics;
  void versions(auto& field) const { field(isolation, 2); }
};

}  // namespace runnel::kafka
