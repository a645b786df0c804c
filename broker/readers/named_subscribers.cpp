#include "broker/readers/named_subscribers.h"

#include "broker/common/limits.h"
#include "broker/log/seek.h"
#include "stream/base/names.h"

namespace runnel::broker {

NamedSubscribers::NamedSubscribers(Context& context, Topics& topics, GroupPositions& positions,
                                   GroupMembers& members)
    : context_{context}, topics_{topics}, positions_{positions}, members_{members} {
  for (const bool shared : {false, true}) {
    for (const auto& [name, pattern] : context_.catalog.patterns(shared)) {
      Subscriber& subscriber = find_or_add(name);
      subscriber.patterns.insert(pattern);
      subscriber.shared = shared;
      ++pattern_count_;
    }
  }
}

NamedSubscribers::Subscriber& NamedSubscribers::find_or_add(const std::string& name) {
  positions_.set_pinned(name, true);
  return subscribers_[name];
}

ClientId NamedSubscribers::holder_of(const std::string& name) const {
  const auto found = subscribers_.find(name);
  return found == subscribers_.end() ? nobody : found->second.holder;
}

void NamedSubscribers::require_unclaimed(const std::string& name, ClientId client) const {
  const auto found = subscribers_.find(name);
  if (found == subscribers_.end() || found->second.shared || found->second.holder == client) return;
  throw make_error(ErrorCode::conflict, "{} is a named subscriber's id, not a group to join",
                   quote(name));
}

wire::PatternsT NamedSubscribers::claim(const std::string& name, ClientId client) {
  check_name("subscriber", name);
  positions_.check_room(name, 0);
  if (holder_of(name) != nobody && holder_of(name) != client)
    throw make_error(ErrorCode::conflict, "subscriber {} is already connected", quote(name));
  if (subscribers_.contains(name) ? subscribers_.at(name).shared : positions_.all().contains(name))
    throw make_error(ErrorCode::conflict, "{} is a group's name: choose another id", quote(name));
  Subscriber& subscriber = find_or_add(name);
  subscriber.holder = client;
  claims_.emplace(client, name);
  // After a restart its partitions would otherwise wait for a connection that is now refused.
  members_.evict_all_but(name, client);
  return {.patterns = {subscriber.patterns.begin(), subscriber.patterns.end()}};
}

void NamedSubscribers::release(ClientId client, const std::string& name) {
  for (auto next = claims_.lower_bound({client, name});
       next != claims_.end() && next->first == client && (name.empty() || next->second == name);
       next = claims_.erase(next)) {
    Subscriber& subscriber = subscribers_.at(next->second);
    subscriber.holder = nobody;
    if (!subscriber.patterns.empty()) continue;
    subscribers_.erase(next->second);
    positions_.set_pinned(next->second, false);
  }
}

std::string NamedSubscribers::claim_of(ClientId client) const {
  const auto found = claims_.lower_bound({client, ""});
  if (found == claims_.end() || found->first != client)
    throw Error{ErrorCode::conflict, "another connection has taken this subscriber's id"};
  return found->second;
}

// A subscriber's positions are stored with the pattern, so that any topic that has none is a later
// one. A group's members choose their partitions, and so place it in those that exist as they join.
void NamedSubscribers::add_pattern(ClientId client, const wire::AddPatternT& request) {
  const std::string name = request.group.empty() ? claim_of(client) : request.group;
  const bool shared = holder_of(name) != client;
  check_pattern(request.pattern);
  require_unclaimed(name, client);
  positions_.check_room(name, 0);
  if (const auto found = subscribers_.find(name); found != subscribers_.end()) {
    const std::set<std::string>& patterns = found->second.patterns;
    if (patterns.contains(request.pattern)) return;
    limits::check("patterns for one reader", patterns.size() + 1, max_patterns_per_reader);
  }
  limits::check("stored patterns", pattern_count_ + 1, limits::stored_patterns);
  const wire::LocateT start{.origin = request.origin, .value = request.value};
  std::vector<std::pair<const Topic*, std::vector<Offset>>> starts;
  std::size_t more = 0;
  const auto plan_start = [&](const Topic& topic) {
    if (positions_.find(name, topic.key) != nullptr) return true;
    positions_.check_room(name, more += topic.partitions());
    starts.emplace_back(&topic, locate(context_, topic, start).offsets);
    return true;
  };
  if (!shared) topics_.for_each_match(request.pattern, "", plan_start);
  for (const auto& [topic, offsets] : starts)
    positions_.place(name, *topic, chosen_partitions(*topic, start), offsets);
  Subscriber& subscriber = find_or_add(name);
  subscriber.patterns.insert(request.pattern);
  subscriber.shared = shared;
  ++pattern_count_;
  context_.catalog.add_pattern(name, request.pattern, shared);
}

void NamedSubscribers::remove_pattern(ClientId client, const std::string& pattern) {
  const std::string name = claim_of(client);
  std::set<std::string>& patterns = subscribers_.at(name).patterns;
  if (patterns.erase(pattern) == 0) return;
  --pattern_count_;
  context_.catalog.remove_pattern(name, pattern);
  topics_.for_each_match(pattern, "", [&](const Topic& topic) {
    if (any_matches(patterns, topic.name)) return true;
    members_.forget(name, topic.key);
    positions_.forget(name, topic.key);
    return true;
  });
}

// With a position from the start, the topic counts in the group's lag and in retention.
void NamedSubscribers::topic_created(const Topic& topic) {
  for (const auto& [name, subscriber] : subscribers_) {
    if (!positions_.has_room(topic) || !any_matches(subscriber.patterns, topic.name)) continue;
    rare_path<"groups: a stored pattern takes in a new topic">();
    positions_.place(name, topic, chosen_partitions(topic, {}), topic.head.ends);
  }
}

void NamedSubscribers::forget_group(const std::string& name) {
  if (const auto removed = subscribers_.extract(name))
    pattern_count_ -= removed.mapped().patterns.size();
}

}  // namespace runnel::broker
