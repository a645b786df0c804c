#include "broker/readers/named_subscribers.h"

#include "broker/common/limits.h"
#include "broker/log/seek.h"
#include "stream/base/names.h"

namespace runnel::broker {

NamedSubscribers::NamedSubscribers(Context& context, Topics& topics, GroupPositions& positions,
                                   GroupMembers& members)
    : context_{context}, topics_{topics}, positions_{positions}, members_{members} {
  for (const StoredPattern& stored : table_.all()) {
    patterns_[stored.group][stored.pattern] = stored.user;
    positions_.set_has_patterns(stored.group, true);
    if (!stored.shared) positions_.set_owner(stored.group, Party::subscriber);
    ++pattern_count_;
  }
  topics_.on({TopicChange::created}, [this](const Topic& topic) { topic_created(topic); });
}

const NamedSubscribers::Patterns& NamedSubscribers::patterns_of(const std::string& name) const {
  static const Patterns none;
  const auto found = patterns_.find(name);
  return found == patterns_.end() ? none : found->second;
}

ClientId NamedSubscribers::holder_of(const std::string& name) const {
  const GroupOwner owner = positions_.owner_of(name);
  return owner.party == Party::subscriber ? owner.client : nobody;
}

// To take over another user's subscriber, a user needs a right on its exact name. A wildcard is not
// enough.
void NamedSubscribers::require_own(const std::string& name, const User& user) const {
  if (positions_.owner_of(name).party != Party::subscriber || user.is_admin() ||
      std::ranges::count(user.permissions, Permission{Right::read, On::group, name}) > 0)
    return;
  for (const auto& [pattern, owner] : patterns_of(name)) {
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
  if (positions_.all().contains(name) && positions_.owner_of(name).party != Party::subscriber)
    throw make_error(ErrorCode::conflict, "{} is a group's name: choose another id", quote(name));
  positions_.set_owner(name, Party::subscriber, client);
  claims_.emplace(client, name);
  // After a restart, the subscriber's partitions would otherwise wait for its former connection.
  members_.evict_all_but(name, client);
  wire::PatternsT answer;
  for (const auto& [pattern, owner] : patterns_of(name)) answer.patterns.push_back(pattern);
  return answer;
}

void NamedSubscribers::release(ClientId client, const std::string& name) {
  for (auto next = claims_.lower_bound({client, name});
       next != claims_.end() && next->first == client && (name.empty() || next->second == name);
       next = claims_.erase(next)) {
    // Only its patterns keep a subscriber's name for it while it is away.
    positions_.set_owner(next->second,
                         patterns_.contains(next->second) ? Party::subscriber : Party::members);
  }
}

std::string NamedSubscribers::claim_of(ClientId client) const {
  const auto found = claims_.lower_bound({client, ""});
  if (found == claims_.end() || found->first != client)
    throw Error{ErrorCode::conflict, "another connection has taken this subscriber's id"};
  return found->second;
}

// A subscriber gets its positions in the matching topics together with the pattern, so a topic in
// which it has none was made later. A group gets them only when its members join, because they
// choose their partitions.
void NamedSubscribers::add_pattern(ClientId client, const User& user,
                                   const wire::AddPatternT& request) {
  const std::string name = request.group.empty() ? claim_of(client) : request.group;
  const bool shared = holder_of(name) != client;
  check_pattern(request.pattern);
  positions_.require_open_to(name, Party::members, client);
  positions_.check_room(name, 0);
  if (const auto found = patterns_.find(name); found != patterns_.end()) {
    Patterns& patterns = found->second;
    if (const auto known = patterns.find(request.pattern); known != patterns.end()) {
      // The pattern passes to the latest user who asks for it, unless that is the administrator.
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
  patterns_[name][request.pattern] = user.id;
  positions_.set_has_patterns(name, true);
  ++pattern_count_;
  table_.save({name, request.pattern, shared, user.id});
}

void NamedSubscribers::remove_pattern(ClientId client, const std::string& pattern) {
  const std::string name = claim_of(client);
  const auto found = patterns_.find(name);
  if (found == patterns_.end() || found->second.erase(pattern) == 0) return;
  if (found->second.empty()) {
    patterns_.erase(found);
    positions_.set_has_patterns(name, false);
  }
  --pattern_count_;
  table_.remove(name, pattern);
  topics_.for_each_match(pattern, "", [&](const Topic& topic) {
    const auto matches = [&](const auto& kept) { return topic_matches(kept.first, topic.name); };
    if (std::ranges::any_of(patterns_of(name), matches)) return true;
    members_.forget(name, topic.key);
    positions_.forget(name, topic.key);
    return true;
  });
}

// The groups get a position at once, so that the new topic counts in their lag and in retention.
void NamedSubscribers::topic_created(const Topic& topic) {
  const auto takes_it_in = [&](const auto& stored) {
    return topic_matches(stored.first, topic.name) &&
           context_.users.may(stored.second, Right::read, topic);
  };
  for (const auto& [name, patterns] : patterns_) {
    if (!positions_.has_room(topic) || std::ranges::none_of(patterns, takes_it_in)) continue;
    rare_path<"groups: a stored pattern takes in a new topic">();
    positions_.place(name, topic, chosen_partitions(topic, {}), topic.head.ends);
  }
}

void NamedSubscribers::forget_group(const std::string& name) {
  if (const auto removed = patterns_.extract(name)) pattern_count_ -= removed.mapped().size();
}

}  // namespace runnel::broker
