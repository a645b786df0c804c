#include "broker/readers/named_subscribers.h"

#include "broker/common/limits.h"
#include "broker/log/seek.h"
#include "stream/base/names.h"

namespace runnel::broker {

NamedSubscribers::NamedSubscribers(Context& context, Topics& topics, GroupPositions& positions,
                                   GroupMembers& members)
    : context_{context}, topics_{topics}, positions_{positions}, members_{members} {
  for (const StoredPattern& stored : table_.all()) {
    Subscriber& subscriber = find_or_add(stored.group);
    subscriber.patterns[stored.pattern] = stored.user;
    subscriber.shared = stored.shared;
    ++pattern_count_;
  }
}

NamedSubscribers::Subscriber& NamedSubscribers::find_or_add(const std::string& name) {
  positions_.set_pinned(name, GroupPositions::Pin::subscriber, true);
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

// A grant of its very name hands a subscriber over, and a wildcard does not.
void NamedSubscribers::require_own(const std::string& name, const User& user) const {
  const auto found = subscribers_.find(name);
  if (found == subscribers_.end() || found->second.shared || user.is_admin() ||
      std::ranges::count(user.permissions, Permission{Right::read, On::group, name}) > 0)
    return;
  for (const auto& [pattern, owner] : found->second.patterns) {
    if (owner != user.id) {
      throw user.lacks(fmt::format(
          "read group {} by that very name, which another user's subscriber needs", quote(name)));
    }
  }
}

wire::PatternsT NamedSubscribers::claim(const std::string& name, ClientId client,
                                        const User& user) {
  check_name("subscriber", name);
  require_own(name, user);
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
  wire::PatternsT answer;
  for (const auto& [pattern, owner] : subscriber.patterns) answer.patterns.push_back(pattern);
  return answer;
}

void NamedSubscribers::release(ClientId client, const std::string& name) {
  for (auto next = claims_.lower_bound({client, name});
       next != claims_.end() && next->first == client && (name.empty() || next->second == name);
       next = claims_.erase(next)) {
    Subscriber& subscriber = subscribers_.at(next->second);
    subscriber.holder = nobody;
    if (!subscriber.patterns.empty()) continue;
    subscribers_.erase(next->second);
    positions_.set_pinned(next->second, GroupPositions::Pin::subscriber, false);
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
void NamedSubscribers::add_pattern(ClientId client, const User& user,
                                   const wire::AddPatternT& request) {
  const std::string name = request.group.empty() ? claim_of(client) : request.group;
  const bool shared = holder_of(name) != client;
  check_pattern(request.pattern);
  require_unclaimed(name, client);
  positions_.check_room(name, 0);
  if (const auto found = subscribers_.find(name); found != subscribers_.end()) {
    std::map<std::string, UserId>& patterns = found->second.patterns;
    if (const auto known = patterns.find(request.pattern); known != patterns.end()) {
      // An administrator who looks in does not take it from its user.
      if (!user.is_admin() && std::exchange(known->second, user.id) != user.id)
        table_.save({name, request.pattern, shared, user.id});
      return;
    }
    limits::check("patterns for one reader", patterns.size() + 1, max_patterns_per_reader);
  }
  limits::check("stored patterns", pattern_count_ + 1, limits::stored_patterns);
  const wire::LocateT start{.origin = request.origin, .value = request.value};
  std::vector<std::pair<const Topic*, std::vector<Offset>>> starts;
  std::size_t more = 0;
  const auto plan_start = [&](const Topic& topic) {
    if (positions_.find(name, topic.key) != nullptr ||
        !user.may(Right::read, On::topic, topic.name))
      return true;
    positions_.check_room(name, more += topic.partitions());
    starts.emplace_back(&topic, locate(context_, topic, start).offsets);
    return true;
  };
  if (!shared) topics_.for_each_match(request.pattern, "", plan_start);
  for (const auto& [topic, offsets] : starts)
    positions_.place(name, *topic, chosen_partitions(*topic, start), offsets);
  Subscriber& subscriber = find_or_add(name);
  subscriber.patterns[request.pattern] = user.id;
  subscriber.shared = shared;
  ++pattern_count_;
  table_.save({name, request.pattern, shared, user.id});
}

void NamedSubscribers::remove_pattern(ClientId client, const std::string& pattern) {
  const std::string name = claim_of(client);
  std::map<std::string, UserId>& patterns = subscribers_.at(name).patterns;
  if (patterns.erase(pattern) == 0) return;
  --pattern_count_;
  table_.remove(name, pattern);
  topics_.for_each_match(pattern, "", [&](const Topic& topic) {
    const auto matches = [&](const auto& kept) { return topic_matches(kept.first, topic.name); };
    if (std::ranges::any_of(patterns, matches)) return true;
    members_.forget(name, topic.key);
    positions_.forget(name, topic.key);
    return true;
  });
}

// With a position from the start, the topic counts in the group's lag and in retention.
void NamedSubscribers::topic_created(const Topic& topic) {
  const auto takes_it_in = [&](const auto& stored) {
    return topic_matches(stored.first, topic.name) &&
           context_.users.may(stored.second, Right::read, topic);
  };
  for (const auto& [name, subscriber] : subscribers_) {
    if (!positions_.has_room(topic) || std::ranges::none_of(subscriber.patterns, takes_it_in))
      continue;
    rare_path<"groups: a stored pattern takes in a new topic">();
    positions_.place(name, topic, chosen_partitions(topic, {}), topic.head.ends);
  }
}

void NamedSubscribers::forget_group(const std::string& name) {
  if (const auto removed = subscribers_.extract(name))
    pattern_count_ -= removed.mapped().patterns.size();
}

}  // namespace runnel::broker
