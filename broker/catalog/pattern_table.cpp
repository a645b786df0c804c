#include "broker/catalog/pattern_table.h"

namespace runnel::broker {

std::vector<StoredPattern> PatternTable::all() const {
  return catalog_.query("SELECT * FROM patterns")
      .all<StoredPattern>(&StoredPattern::group, &StoredPattern::pattern, &StoredPattern::shared,
                          &StoredPattern::user);
}

void PatternTable::save(const StoredPattern& stored) const {
  catalog_.write("REPLACE INTO patterns VALUES (?, ?, ?, ?)", stored.group, stored.pattern,
                 stored.shared, stored.user);
}

void PatternTable::remove(const std::string& group, const std::string& pattern) const {
  catalog_.write("DELETE FROM patterns WHERE group_name = ? AND pattern = ?", group, pattern);
}

}  // namespace runnel::broker
