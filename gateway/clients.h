#pragma once

#include <runnel/admin.h>
#include <runnel/consumer.h>
#include <runnel/producer.h>

namespace runnel::gateway {

/// The HTTP gateway's lines to the broker. Any thread may use them.
struct Clients {
  Admin admin;
  Producer producer;
  Consumer consumer;
};

inline std::optional<TopicInfo> find_topic(Admin& admin, std::string_view name) try {
  return admin.describe_topic(name);
} catch (const Error& error) {
  if (error.code() != ErrorCode::unknown_topic) throw;
  return std::nullopt;
}

}  // namespace runnel::gateway
