#pragma once

#include "broker/common/limits.h"
#include "broker/log/topics.h"
#include "stream/base/names.h"

namespace runnel::broker {

/// Tells readers that have patterns of the topics that are made.
class Watchers {
 public:
  explicit Watchers(Rounds& rounds) : rounds_{rounds} {}

  void watch(ClientId client, const wire::WatchTopicsT& request) {
    std::set<std::string>& patterns = patterns_[client];
    const auto is_new = [&](const std::string& pattern) { return !patterns.contains(pattern); };
    limits::check("patterns for one reader",
                  patterns.size() + std::ranges::count_if(request.patterns, is_new),
                  max_patterns_per_reader);
    for (const std::string& pattern : request.patterns) check_pattern(pattern);
    patterns.insert(request.patterns.begin(), request.patterns.end());
    for (const std::string& pattern : request.dropped) patterns.erase(pattern);
  }
  void client_gone(ClientId client) { patterns_.erase(client); }

  void topic_created(const Topic& topic) {
    for (const auto& [client, patterns] : patterns_) {
      if (any_matches(patterns, topic.name)) rounds_.push(client, wire::wrap(describe(topic)));
    }
  }

 private:
  Rounds& rounds_;
  std::map<ClientId, std::set<std::string>> patterns_;
};

}  // namespace runnel::broker
