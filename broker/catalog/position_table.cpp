#include "broker/catalog/position_table.h"

namespace runnel::broker {

void PositionTable::scan(const std::function<void(const std::string&, TopicKey, std::uint32_t,
                                                  const StoredPosition&)>& visit) const {
  std::string group;
  TopicKey topic{};
  std::uint32_t partition = 0;
  StoredPosition stored;
  for (Query rows = catalog_.query("SELECT group_name, topic, part, position, positioned, "
                                   "generation, holder, held, missed, awaited FROM slots");
       rows.step();) {
    rows.read(group, topic, partition, stored.position, stored.positioned, stored.generation,
              stored.holder, stored.held, stored.missed, stored.awaited);
    visit(group, topic, partition, stored);
  }
}

SyncPoint PositionTable::save(Sync sync, const std::string& group, TopicKey topic,
                              std::uint32_t partition, const StoredPosition& stored,
                              const PositionNote& note) const {
  return catalog_.write(sync, "REPLACE INTO slots VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                        group, topic, partition, stored.position, stored.positioned,
                        stored.generation, stored.holder, stored.held, stored.missed,
                        as_blob(note.text), stored.awaited, note.past_end);
}

SyncPoint PositionTable::save_progress(Sync sync, const std::string& group, TopicKey topic,
                                       std::uint32_t partition,
                                       const StoredPosition& stored) const {
  return catalog_.write(
      sync,
      "UPDATE slots SET position = ?, missed = ? WHERE topic = ? AND group_name = ? AND part = ?",
      stored.position, stored.missed, topic, group, partition);
}

PositionNote PositionTable::note(const std::string& group, TopicKey topic,
                                 std::uint32_t partition) const {
  Query row = catalog_.query(
      "SELECT note, past_end FROM slots WHERE topic = ? AND group_name = ? AND part = ?", topic,
      group, partition);
  PositionNote found;
  if (row.step()) row.read(found.text, found.past_end);
  return found;
}

void PositionTable::delete_group(const std::string& group) const {
  catalog_.write("DELETE FROM slots WHERE group_name = ?", group);
  catalog_.write("DELETE FROM patterns WHERE group_name = ?", group);
}

void PositionTable::delete_positions(const std::string& group, TopicKey topic) const {
  catalog_.write("DELETE FROM slots WHERE topic = ? AND group_name = ?", topic, group);
}

}  // namespace runnel::broker
