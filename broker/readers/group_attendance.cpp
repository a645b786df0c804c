#include "broker/readers/group_attendance.h"

#include <algorithm>

namespace runnel::broker {
namespace {

constexpr std::size_t most_absent_members = 100'000;
// A member that acks more often than this does not cost a second write for each ack.
constexpr Duration precision_of_stored_acks = 100ms;

}  // namespace

GroupAttendance::GroupAttendance(Context& context) : context_{context} {
  for (const auto& [group, stored] : table_.all()) {
    members_.try_emplace({group, stored.id}, Entry{stored, stored.last_ack});
    note_absence(group, stored.id);
  }
}

void GroupAttendance::arrive(const std::string& group, StoredMember member) {
  if (come_back(group, member, nobody)) return;
  member.last_ack = context_.loop.wall_time();
  table_.save(group, member);
  members_.try_emplace({group, member.id}, Entry{member, member.last_ack});
}

bool GroupAttendance::come_back(const std::string& group, StoredMember member, ClientId former) {
  if (const auto known = members_.find({group, member.id}); known != members_.end()) {
    end_absence(known->first, known->second);
    return true;
  }
  const auto before = members_.find({group, former});
  if (before == members_.end()) return false;
  member.last_ack = before->second.last_ack;
  if (before->second.last_tick) forget(group, former);
  table_.save(group, member);
  members_.try_emplace({group, member.id}, Entry{member, member.last_ack});
  return true;
}

void GroupAttendance::note_ack(const std::string& group, ClientId id) {
  const auto found = members_.find({group, id});
  if (found == members_.end()) return;
  Entry& entry = found->second;
  entry.last_ack = context_.loop.wall_time();
  if (std::chrono::abs(entry.last_ack - entry.stored.last_ack) < precision_of_stored_acks) return;
  entry.stored.last_ack = entry.last_ack;
  table_.save(group, entry.stored);
}

void GroupAttendance::note_absence(const std::string& group, ClientId id) {
  const auto found = members_.find({group, id});
  if (found == members_.end() || found->second.last_tick) return;
  const std::int64_t last_tick = ticks_ + found->second.stored.patience / context_.config.tick();
  found->second.last_tick = last_tick;
  absent_.emplace(last_tick, found->first);
}

void GroupAttendance::end_absence(const Key& key, Entry& entry) {
  if (const auto last_tick = std::exchange(entry.last_tick, std::nullopt))
    absent_.erase({*last_tick, key});
}

void GroupAttendance::forget(const std::string& group, ClientId id) {
  auto removed = members_.extract({group, id});
  if (!removed) return;
  end_absence(removed.key(), removed.mapped());
  table_.remove(group, id);
}

void GroupAttendance::forget_group(const std::string& group) {
  for (auto next = members_.lower_bound({group, nobody});
       next != members_.end() && next->first.first == group;)
    forget(group, (next++)->first.second);
}

std::set<std::string> GroupAttendance::tick() {
  ++ticks_;
  const auto has_one_to_forget = [this] {
    return absent_.size() > most_absent_members ||
           (!absent_.empty() && absent_.begin()->first < ticks_);
  };
  std::set<std::string> groups;
  // A write to a read-only catalog would end the service to readers.
  if (!has_one_to_forget() || context_.loop.disk().is_read_only(context_.config.catalog_directory))
    return groups;
  while (has_one_to_forget()) {
    const auto [group, id] = absent_.begin()->second;
    forget(group, id);
    groups.insert(group);
  }
  return groups;
}

std::optional<Timestamp> GroupAttendance::last_ack(const std::string& group, ClientId id) const {
  const auto found = members_.find({group, id});
  return found == members_.end() ? std::nullopt : std::optional{found->second.last_ack};
}

std::multimap<std::string, ClientId> GroupAttendance::absent_from(const std::string& group) const {
  std::vector<const Entry*> entries;
  for (auto next = members_.lower_bound({group, nobody});
       next != members_.end() && next->first.first == group; ++next) {
    if (next->second.last_tick && !next->second.stored.likeness.empty())
      entries.push_back(&next->second);
  }
  std::ranges::sort(
      entries, {}, [](const Entry* entry) { return std::pair{entry->last_ack, entry->stored.id}; });
  std::multimap<std::string, ClientId> absent;
  for (const Entry* entry : entries) absent.emplace(entry->stored.likeness, entry->stored.id);
  return absent;
}

}  // namespace runnel::broker
