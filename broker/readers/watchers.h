#pragma once

#include "broker/common/limits.h"
#include "broker/log/topics.h"
#include "stream/base/names.h"

namespace runnel::broker {

/// Tells readers that have patterns of the topics that are made, or that they may now read.
class Watchers {
 public:
  Watchers(Context& context, Topics& topics) : context_{context} {
    topics.on({TopicChange::created}, [this](const Topic& topic) { topic_created(topic); });
  }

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
      const User* const user = context_.users.of(client);
      if (any_matches(patterns, topic.name) && user != nullptr &&
          user->may(Right::read, On::topic, topic.name))
        context_.rounds.push(client, wire::wrap(describe(topic)));
    }
  }

  void rights_changed(const User& before, const User& after, Topics& topics) {
    std::vector<ClientId> clients;
    for (const auto& [client, patterns] : patterns_) {
      if (context_.users.of(client) == &after) clients.push_back(client);
    }
    if (clients.empty()) return;
    for (const auto& [key, topic] : topics.all()) {
      if (!after.may(Right::read, On::topic, topic.name) ||
          before.may(Right::read, On::topic, topic.name))
        continue;
      for (const ClientId client : clients) {
        if (any_matches(patterns_.at(client), topic.name))
          context_.rounds.push(client, wire::wrap(describe(topic)));
      }
    }
  }

 private:
  Context& context_;
  std::map<ClientId, std::set<std::string>> patterns_;
};

}  // namespace runnel::broker
