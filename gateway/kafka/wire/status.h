#pragma once

#include "stream/base/errors.h"

namespace runnel::kafka {

/// Kafka's error codes.
enum class Code : std::int16_t {  // NOLINT(performance-enum-size): its size on the wire
  unknown_server_error = -1,
  none = 0,
  offset_out_of_range = 1,
  corrupt_message = 2,
  unknown_topic_or_partition = 3,
  leader_not_available = 5,
  request_timed_out = 7,
  message_too_large = 10,
  offset_metadata_too_large = 12,
  coordinator_not_available = 15,
  invalid_topic = 17,
  invalid_required_acks = 21,
  illegal_generation = 22,
  inconsistent_group_protocol = 23,
  invalid_group_id = 24,
  unknown_member_id = 25,
  invalid_session_timeout = 26,
  rebalance_in_progress = 27,
  topic_authorization_failed = 29,
  group_authorization_failed = 30,
  invalid_timestamp = 32,
  unsupported_sasl_mechanism = 33,
  illegal_sasl_state = 34,
  unsupported_version = 35,
  topic_already_exists = 36,
  invalid_partitions = 37,
  invalid_replication_factor = 38,
  invalid_replica_assignment = 39,
  invalid_config = 40,
  invalid_request = 42,
  policy_violation = 44,
  out_of_order_sequence_number = 45,
  invalid_producer_epoch = 47,
  transactional_id_authorization_failed = 53,
  storage_error = 56,
  sasl_authentication_failed = 58,
  non_empty_group = 68,
  group_id_not_found = 69,
  fetch_session_id_not_found = 70,
  unsupported_compression_type = 76,
  member_id_required = 79,
  group_max_size_reached = 81,
  fenced_instance_id = 82,
  group_subscribed_to_topic = 86,
  invalid_record = 87,
};

/// One part of a request is turned down.
struct Refusal : std::runtime_error {
  template <class... Args>
  Refusal(Code refusal, fmt::format_string<Args...> why, Args&&... args)
      : std::runtime_error{fmt::format(why, std::forward<Args>(args)...)}, code{refusal} {}
  Code code;
};

/// The bytes are not a request, so the connection cannot go on.
struct Malformed : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace runnel::kafka
