#include "broker/catalog/member_table.h"

namespace runnel::broker {

std::vector<std::pair<std::string, StoredMember>> MemberTable::all() const {
  std::vector<std::pair<std::string, StoredMember>> all;
  for (Query rows = catalog_.query("SELECT * FROM members"); rows.step();) {
    auto& [group, member] = all.emplace_back();
    rows.read(group, member.id, member.patience, member.likeness, member.last_ack);
  }
  return all;
}

void MemberTable::save(const std::string& group, const StoredMember& member) const {
  catalog_.write(Sync::none, "REPLACE INTO members VALUES (?, ?, ?, ?, ?)", group, member.id,
                 member.patience, member.likeness, member.last_ack);
}

void MemberTable::remove(const std::string& group, ClientId id) const {
  catalog_.write(Sync::none, "DELETE FROM members WHERE group_name = ? AND id = ?", group, id);
}

}  // namespace runnel::broker
