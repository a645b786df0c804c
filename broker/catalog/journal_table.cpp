#include "broker/catalog/journal_table.h"

#include "broker/catalog/host_table.h"

namespace runnel::broker {

std::optional<JournalPlace> JournalTable::place() const {
  if (!catalog_.has_table("journal")) return std::nullopt;
  auto found =
      catalog_.query("SELECT id, position, stamp FROM journal")
          .next<JournalPlace>(&JournalPlace::id, &JournalPlace::position, &JournalPlace::stamp);
  if (!found) catalog_.fail_as_damaged("it has lost its place in the journal");
  return found;
}

void JournalTable::advance(std::uint64_t position, std::uint64_t stamp) const {
  catalog_.query("UPDATE journal SET position = ?, stamp = ?", position, stamp).step();
}

void JournalTable::join(const std::string& id) const {
  catalog_.write(
      "CREATE TABLE IF NOT EXISTS journal(id TEXT PRIMARY KEY, position, stamp) WITHOUT ROWID");
  catalog_.write("REPLACE INTO journal VALUES (?, 0, 0)", id);
  catalog_.commit();
}

void JournalTable::leave() const {
  if (!place()) return;
  catalog_.write("DROP TABLE journal");
  // The witness on this host has not seen what other brokers committed, so it proves nothing.
  HostTable{catalog_}.save_witness(0);
  catalog_.commit();
}

}  // namespace runnel::broker
