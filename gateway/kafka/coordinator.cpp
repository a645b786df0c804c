#include "gateway/kafka/coordinator.h"

#include <algorithm>

#include "gateway/kafka/wire/consumer_protocol.h"
#include "stream/base/random.h"
#include "stream/base/rare_path.h"

namespace runnel::kafka {
namespace {

// Kafka's own defaults.
constexpr Duration min_session = 6s;
constexpr Duration max_session = 30min;
constexpr std::size_t max_bytes = 128_MiB;
constexpr std::size_t bytes_per_member = 1_KiB;
constexpr std::size_t max_members = 10'000;
constexpr std::size_t max_protocols = 32;
constexpr Duration time_to_use_an_id = 1min;
constexpr std::size_t longest_name = 255;
// This many topics of interest fit into one message to the broker.
constexpr std::size_t most_interests = 30'000;
constexpr std::size_t bytes_per_topic = 128;
// Clients wait up to 10 s between their attempts to connect, and must then join.
constexpr Duration time_to_reconnect = 30s;
constexpr Duration shortest_pause = 2s;

std::size_t bytes_in(const std::vector<NamedBytes>& all) {
  std::size_t bytes = 0;
  for (const NamedBytes& one : all)
    bytes += sizeof one + one.name.size() + one.content.bytes.size();
  return bytes;
}

std::string new_id(const std::string& prefix) {
  return fmt::format("{}-{}", prefix.substr(0, 255), random_uuid().to_string());
}

}  // namespace

const NamedBytes* Coordinator::Member::find(const std::string& protocol) const {
  const auto found = std::ranges::find(protocols, protocol, &NamedBytes::name);
  return found == protocols.end() ? nullptr : &*found;
}

std::size_t Coordinator::Member::bytes() const {
  return bytes_per_member + bytes_in(protocols) + assignment.bytes.size() + client.id.size() +
         (instance ? instance->size() : 0) + topics.size() * bytes_per_topic;
}

void Coordinator::Member::add_topic(const std::string& topic, bool from_start) {
  if (topic.size() <= longest_name && topics.size() < most_interests)
    topics.try_emplace(topic, from_start);
}

void Coordinator::Member::read_subscription() {
  const auto before = std::exchange(topics, {});
  for (const NamedBytes& offered : protocols) {
    for (const std::string& topic : topics_in(offered.content).value_or(std::vector<std::string>{}))
      add_topic(topic, before.contains(topic) && before.at(topic));
  }
}

void Coordinator::Member::turn_away(Code why) {
  if (joined) std::exchange(joined, nullptr)({.error = why});
  if (synced) std::exchange(synced, nullptr)({.error = why});
}

std::string Coordinator::Group::id_of(const NullableText& instance) const {
  if (!instance) return {};
  const auto found = std::ranges::find(
      members, instance, [](const auto& entry) -> auto& { return entry.second.instance; });
  return found == members.end() ? "" : found->first;
}

Code Coordinator::Group::check(const std::string& id, const NullableText& instance) const {
  const auto found = members.find(id);
  if (found != members.end() && (!instance || found->second.instance == instance))
    return Code::none;
  return id_of(instance).empty() ? Code::unknown_member_id : Code::fenced_instance_id;
}

bool Coordinator::Group::suits(const JoinGroup& request, const std::string& but_for) const {
  if (request.protocol_type.empty() || (!members.empty() && request.protocol_type != protocol_type))
    return false;
  return std::ranges::any_of(request.protocols, [&](const NamedBytes& offered) {
    return std::ranges::all_of(members, [&](const auto& entry) {
      return entry.first == but_for || entry.second.find(offered.name) != nullptr;
    });
  });
}

JoinGroup::Response Coordinator::Group::result_for(const std::string& id) const {
  JoinGroup::Response result{
      .generation = generation, .protocol = protocol, .leader = leader, .member = id};
  if (id != leader) return result;
  for (const auto& [other, member] : members)
    result.members.push_back({other, member.instance, member.find(protocol)->content});
  return result;
}

// Each member votes for its first choice among those that all of them have.
std::string Coordinator::Group::choose_protocol() const {
  std::map<std::string, std::size_t> votes;
  for (const NamedBytes& offered : members.begin()->second.protocols) {
    if (std::ranges::all_of(
            members, [&](const auto& entry) { return entry.second.find(offered.name) != nullptr; }))
      votes[offered.name] = 0;
  }
  for (const auto& [id, member] : members) {
    ++votes[std::ranges::find_if(member.protocols, [&](const NamedBytes& offered) {
              return votes.contains(offered.name);
            })->name];
  }
  return std::ranges::max_element(votes, {}, [](const auto& entry) { return entry.second; })->first;
}

std::vector<std::unique_ptr<wire::InterestT>> Coordinator::Group::interests() const {
  std::map<std::pair<std::string_view, std::string_view>, bool> by_topic_and_user;
  for (const Member* last = nullptr; const auto& [id, member] : members) {
    // Most members have the same topics as the one before, and add nothing.
    if (last != nullptr && last->client.user == member.client.user && last->topics == member.topics)
      continue;
    last = &member;
    for (const auto& [topic, from_start] : member.topics) {
      if (by_topic_and_user.size() == most_interests) break;
      bool& any_from_start = by_topic_and_user[{topic, member.client.user}];
      any_from_start = any_from_start || from_start;
    }
  }
  std::vector<std::unique_ptr<wire::InterestT>> all;
  all.reserve(by_topic_and_user.size());
  for (const auto& [names, from_start] : by_topic_and_user) {
    all.push_back(
        std::make_unique<wire::InterestT>(wire::InterestT{.topic = std::string{names.first},
                                                          .user = std::string{names.second},
                                                          .from_start = from_start}));
  }
  return all;
}

void Coordinator::Group::set_deadline(Instant now) {
  deadline = now;
  for (const auto& [id, member] : members)
    deadline = std::max(deadline, now + member.rebalance_timeout);
}

Duration Coordinator::Group::longest_session() const {
  Duration longest{};
  for (const auto& [id, member] : members) longest = std::max(longest, member.session_timeout);
  return longest;
}

void Coordinator::Group::rebalance(Instant now) {
  if (std::exchange(state, State::joining) != State::joining) {
    set_deadline(now);
    for (auto& [id, member] : members) {
      if (!member.synced) continue;
      member.heard_at = now;
      std::exchange(member.synced, nullptr)({.error = Code::rebalance_in_progress});
    }
  }
  if (std::ranges::all_of(members,
                          [](const auto& entry) { return entry.second.joined != nullptr; }))
    end_joining(now);
}

void Coordinator::Group::end_joining(Instant now) {
  // A static member keeps its place until its session is over.
  std::erase_if(members,
                [](const auto& entry) { return !entry.second.joined && !entry.second.instance; });
  const auto first = std::ranges::find_if(
      members, [](const auto& entry) { return entry.second.joined != nullptr; });
  set_deadline(now);
  if (first == members.end()) return;
  if (!members.contains(leader) || !members.at(leader).joined) leader = first->first;
  state = State::syncing;
  ++generation;
  protocol = choose_protocol();
  for (auto& [id, member] : members) {
    member.assignment = {};
    if (!member.joined) continue;
    member.heard_at = now;
    std::exchange(member.joined, nullptr)(result_for(id));
  }
}

void Coordinator::Group::remove(const std::string& id, Instant now) {
  members.extract(id).mapped().turn_away(Code::unknown_member_id);
  rebalance(now);
}

void Coordinator::Group::expire(Instant now) {
  std::vector<std::string> silent;
  for (const auto& [id, member] : members) {
    if (!member.joined && !member.synced && now - member.heard_at > member.session_timeout)
      silent.push_back(id);
  }
  for (const std::string& id : silent) {
    rare_path<"kafka: a silent member is dropped">();
    if (members.contains(id)) remove(id, now);
  }
  if (now < deadline || members.empty()) return;
  if (state == State::joining) return end_joining(now);
  if (state == State::syncing) remove(std::string{leader}, now);
}

Code Coordinator::objection_to(const JoinGroup& request, const Group& group) const {
  if (is_closed_) return Code::coordinator_not_available;
  const Duration session = std::chrono::milliseconds{request.session_timeout_ms};
  if (session < min_session || session > max_session) return Code::invalid_session_timeout;
  const std::string id = request.member.empty() ? group.id_of(request.instance) : request.member;
  if (request.protocols.size() > max_protocols || !group.suits(request, id))
    return Code::inconsistent_group_protocol;
  if ((!group.members.contains(id) && group.members.size() >= max_members) ||
      bytes_ + bytes_in(request.protocols) > max_bytes)
    return Code::group_max_size_reached;
  if (request.member.empty() || (!request.instance && promised_.contains(request.member)))
    return Code::none;
  return group.check(request.member, request.instance);
}

void Coordinator::join(const JoinGroup& request, const Client& client, Instant now,
                       const Joined& done) {
  // The process may be paused before the first tick, which must then have an earlier time to
  // compare with.
  if (!last_tick_) last_tick_ = now;
  Group& group = groups_[request.group];
  if (const Code objection = objection_to(request, group); objection != Code::none) {
    done({.error = objection, .member = request.member});
  } else if (request.member.empty() && !request.instance && client.takes_an_id_first) {
    const std::string id = new_id(client.id);
    promised_[id] = now + time_to_use_an_id;
    bytes_ += bytes_per_member;
    done({.error = Code::member_id_required, .member = id});
  } else {
    admit(group, request, client, now, done);
  }
  changed(request.group);
}

void Coordinator::admit(Group& group, const JoinGroup& request, const Client& client, Instant now,
                        const Joined& done) {
  const std::string id =
      request.member.empty() ? new_id(request.instance.value_or(client.id)) : request.member;
  const std::string replaced = request.member.empty() ? group.id_of(request.instance) : "";
  if (!replaced.empty()) {
    rare_path<"kafka: a static member comes back">();
    auto place = group.members.extract(replaced);
    place.mapped().turn_away(Code::fenced_instance_id);
    place.key() = id;
    group.members.insert(std::move(place));
  }
  promised_.erase(id);
  const bool is_new = !group.members.contains(id);
  Member& member = group.members[id];
  member.turn_away(Code::rebalance_in_progress);
  const bool is_unchanged = std::exchange(member.protocols, request.protocols) == request.protocols;
  if (!is_unchanged && request.protocol_type == consumer_protocol_type) member.read_subscription();
  if (is_new) member.instance = request.instance;
  member.client = client;
  member.session_timeout = std::chrono::milliseconds{request.session_timeout_ms};
  member.rebalance_timeout = std::chrono::milliseconds{
      request.rebalance_timeout_ms < 0 ? request.session_timeout_ms : request.rebalance_timeout_ms};
  member.heard_at = now;
  bytes_ += member.bytes();
  group.protocol_type = request.protocol_type;

  // A leader that joins again asks for a rebalance. Any other member that joins again unchanged has
  // only missed its answer, and gets it again.
  const bool keeps_its_place =
      replaced.empty() ? !is_new && is_unchanged &&
                             (group.state == State::syncing ||
                              (group.state == State::stable && id != group.leader))
                       : group.state == State::stable && group.choose_protocol() == group.protocol;
  // A static member that replaces the leader is not told that it leads, since the assignments that
  // it made would not be used.
  if (keeps_its_place) done(group.result_for(id));
  if (!replaced.empty() && group.leader == replaced) group.leader = id;
  if (keeps_its_place) return;
  member.joined = done;
  group.rebalance(now);
}

template <class Request>
Code Coordinator::hear(const Request& request, Instant now) {
  const auto found = groups_.find(request.group);
  if (found == groups_.end()) return Code::unknown_member_id;
  Group& group = found->second;
  if (const Code error = group.check(request.member, request.instance); error != Code::none)
    return error;
  if (request.generation != group.generation) return Code::illegal_generation;
  group.members.at(request.member).heard_at = now;
  return Code::none;
}

void Coordinator::sync(const SyncGroup& request, Instant now, const Synced& done) {
  if (const Code error = hear(request, now); error != Code::none) return done({.error = error});
  Group& group = groups_.at(request.group);
  Member& asker = group.members.at(request.member);
  if (group.state == State::joining) return done({.error = Code::rebalance_in_progress});
  if (group.state == State::stable) return done({.assignment = asker.assignment});
  if (bytes_ + bytes_in(request.assignments) > max_bytes)
    return done({.error = Code::group_max_size_reached});
  asker.turn_away(Code::rebalance_in_progress);
  asker.synced = done;
  if (request.member != group.leader) return;
  bytes_ += bytes_in(request.assignments);
  for (const auto& [id, assignment] : request.assignments) {
    const auto found = group.members.find(id);
    if (found == group.members.end()) continue;
    found->second.assignment = assignment;
    if (group.protocol_type != consumer_protocol_type) continue;
    for (const auto& share : shares_in(assignment)) found->second.add_topic(share.name, false);
  }
  group.state = State::stable;
  changed(request.group);
  for (auto& [id, member] : group.members) {
    if (!member.synced) continue;
    member.heard_at = now;
    std::exchange(member.synced, nullptr)({.assignment = member.assignment});
  }
}

Code Coordinator::heartbeat(const Heartbeat& request, Instant now) {
  if (const Code error = hear(request, now); error != Code::none) return error;
  return groups_.at(request.group).state == State::joining ? Code::rebalance_in_progress
                                                           : Code::none;
}

// A member may still store its positions while the others join, before it gives up its partitions.
Code Coordinator::check_commit(const OffsetCommit& request, Instant now) {
  if (!groups_.contains(request.group))
    return request.generation < 0 ? Code::none : Code::unknown_member_id;
  if (const Code error = hear(request, now); error != Code::none) return error;
  return groups_.at(request.group).state == State::syncing ? Code::rebalance_in_progress
                                                           : Code::none;
}

Code Coordinator::leave(const std::string& name, const LeaveGroup::Member& leaving, Instant now) {
  if (promised_.erase(leaving.id) > 0) return Code::none;
  const auto found = groups_.find(name);
  if (found == groups_.end()) return Code::unknown_member_id;
  Group& group = found->second;
  const std::string id = leaving.id.empty() ? group.id_of(leaving.instance) : leaving.id;
  if (const Code error = group.check(id, leaving.instance); error != Code::none) return error;
  group.remove(id, now);
  changed(name, true);
  return Code::none;
}

// A request for offsets names no group, so it counts for every member that may have sent it.
void Coordinator::note_starts(const Client& client, const std::set<std::string>& topics) {
  for (auto& [name, group] : groups_) {
    bool has_news = false;
    for (auto& [id, member] : group.members) {
      if (std::tie(member.client.id, member.client.host, member.client.user) !=
          std::tie(client.id, client.host, client.user))
        continue;
      for (auto& [topic, from_start] : member.topics) {
        if (!from_start && topics.contains(topic)) from_start = has_news = true;
      }
    }
    if (has_news) counted_(hold_of(name));
  }
}

void Coordinator::tick(Instant now) {
  const bool has_paused = now - std::exchange(last_tick_, now).value_or(now) > shortest_pause;
  std::erase_if(promised_, [now](const auto& entry) { return entry.second < now; });
  bytes_ = promised_.size() * bytes_per_member;
  for (auto next = groups_.begin(); next != groups_.end();) {
    auto& [name, group] = *next++;
    const std::size_t before = group.members.size();
    // A heartbeat that was sent during the pause is read only now, and can keep a dead member for
    // one more session. So the excuse lasts for two.
    if (has_paused) excused_until_ = std::max(excused_until_, now + 2 * group.longest_session());
    group.expire(now);
    for (const auto& [id, member] : group.members) bytes_ += member.bytes();
    if (group.members.size() != before) changed(std::string{name});
  }
}

void Coordinator::close() {
  is_closed_ = true;
  for (auto& [name, group] : std::exchange(groups_, {})) {
    for (auto& [id, member] : group.members) member.turn_away(Code::coordinator_not_available);
  }
}

void Coordinator::changed(const std::string& name, bool has_left) {
  if (members_of(name) == 0) groups_.erase(name);
  wire::HoldGroupT hold = hold_of(name);
  hold.may_return = !has_left && last_tick_ && *last_tick_ < excused_until_;
  counted_(std::move(hold));
}

std::uint64_t Coordinator::number_of(const std::string& member) {
  return std::hash<std::string>{}(member);
}

wire::HoldGroupT Coordinator::hold_of(const std::string& name) const {
  constexpr std::size_t most_listed = 1000;
  constexpr std::size_t most_assigned_bytes = 1_MiB;
  std::size_t assigned_bytes = 0;
  wire::HoldGroupT hold;
  hold.name = name;
  hold.members = static_cast<std::uint32_t>(members_of(name));
  if (hold.members == 0) return hold;
  const Group& group = groups_.at(name);
  hold.interests = group.interests();
  hold.patience_ms =
      static_cast<std::uint32_t>((group.longest_session() + time_to_reconnect) / 1ms);
  hold.is_joining = group.state == State::joining;
  for (const auto& [id, member] : group.members) {
    if (hold.listed.size() == most_listed) break;
    hold.formers.push_back(member.client.former.empty() ? 0 : number_of(member.client.former));
    wire::ClientStateT& client = *hold.listed.emplace_back(std::make_unique<wire::ClientStateT>());
    client.id = number_of(id);
    client.relayed = true;
    client.user = member.client.user;
    client.name = escape(member.client.id.substr(0, longest_name));
    // Kafka puts a slash before an address.
    client.address = client.host = member.client.host.substr(member.client.host.find('/') + 1);
    assigned_bytes += member.assignment.bytes.size();
    if (assigned_bytes > most_assigned_bytes || !is_of_consumers(name)) continue;
    for (auto& [topic, partitions] : shares_in(member.assignment)) {
      hold.shares.push_back(
          std::make_unique<wire::ShareT>(wire::ShareT{.member = client.id,
                                                      .topic = topic.substr(0, longest_name),
                                                      .partitions = std::move(partitions)}));
    }
  }
  return hold;
}

std::size_t Coordinator::members_of(const std::string& name) const {
  const auto found = groups_.find(name);
  return found == groups_.end() ? 0 : found->second.members.size();
}

bool Coordinator::is_of_consumers(const std::string& name) const {
  const auto found = groups_.find(name);
  return found != groups_.end() && found->second.protocol_type == consumer_protocol_type;
}

void Coordinator::count_all() const {
  for (const auto& [name, group] : groups_) counted_(hold_of(name));
}

std::optional<DescribeGroups::Group> Coordinator::describe(const std::string& name) const {
  constexpr std::array state_names{"PreparingRebalance", "CompletingRebalance", "Stable"};
  const auto found = groups_.find(name);
  if (found == groups_.end()) return std::nullopt;
  const Group& group = found->second;
  const bool is_stable = group.state == State::stable;
  DescribeGroups::Group description{.name = name,
                                    .state = state_names.at(raw(group.state)),
                                    .protocol_type = group.protocol_type,
                                    .protocol = is_stable ? group.protocol : ""};
  for (const auto& [id, member] : group.members) {
    description.members.push_back({id, member.client.id, member.client.host,
                                   is_stable ? member.find(group.protocol)->content : Bytes{},
                                   is_stable ? member.assignment : Bytes{}});
  }
  return description;
}

}  // namespace runnel::kafka
