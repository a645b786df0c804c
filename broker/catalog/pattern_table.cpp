#include "broker/catalog/pattern_table.h"

namespace runnel::broker {

std::vector<StoredPattern> PatternTable::all() const {
  std::vector<StoredPattern> all;
  for (Query rows = catalog_.query("SELECT * FROM patterns"); rows.step();) {
    StoredPattern& stored = all.emplace_back();
    rows.read(stored.group, stored.pattern, stored.shared, stored.user);
  }
  return all;
}

void PatternTable::save(const StoredPattern& stored) const {
  catalog_.write("REPLACE INTO patterns VALUES (?, ?, ?, ?)", stored.group, stored.pattern,
                 stored.shared, stored.user);
}

void PatternTable::remove(const std::string& group, const std::string& pattern) const {
  catalog_.write("DELETE FROM patterns WHERE group_name = ? AND pattern = ?", group, pattern);
}

}  // namespace runnel::broker
