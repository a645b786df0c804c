#pragma once

#include "broker/limits.h"
#include "broker/topics.h"
#include "stream/names.h"

namespace runnel::broker {

/// Tells readers that have patterns of the topics that are made.
class Watchers {
 public:
  explicit Watchers(Rounds& rounds) : rounds_{rounds} {}

  void watch(ClientId client, std::vector<std::string> patterns) {
    limits::check("patterns for one reader", patterns.size(), limits::patterns_per_reader);
    for (const std::string& pattern : patterns) check_pattern(pattern);
    patterns_[client] = std::move(patterns);
  }
  void client_gone(ClientId client) { patterns_.erase(client); }

  void topic_created(const Topic& topic) {
    for (const auto& [client, patterns] : patterns_) {
      if (any_matches(patterns, topic.name)) rounds_.push(client, wire::wrap(describe(topic)));
    }
  }

 private:
  Rounds& rounds_;
  std::map<ClientId, std::vector<std::string>> patterns_;
};

}  // namespace runnel::broker
