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

void PositionTable::save_holder(const std::string& group, TopicKey topic, std::uint32_t partition,
                                const StoredPosition& stored) const {
  catalog_.write("REPLACE INTO slots VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?)", group, topic,
                 partition, stored.position, stored.positioned, stored.generation, stored.holder,
                 stored.held, stored.missed, stored.awaited);
}

SyncPoint PositionTable::save_position(const std::string& group, TopicKey topic,
                                       std::uint32_t partition,
                                       const StoredPosition& stored) const {
  return catalog_.write(
      Sync::background,
      "UPDATE slots SET position = ?, missed = ? WHERE topic = ? AND group_name = ? AND part = ?",
      stored.position, stored.missed, topic, group, partition);
}

void PositionTable::save_noted_position(const std::string& group, TopicKey topic,
                                        std::uint32_t partition, const StoredPosition& stored,
                                        const std::string& note) const {
  catalog_.write(Sync::before_telling,
                 "REPLACE INTO slots VALUES (?, ?, ?, ?, ?, 0, 0, 0, ?, ?, 0)", group, topic,
                 partition, stored.position, stored.positioned, stored.missed, as_blob(note));
}

std::string PositionTable::position_note(const std::string& group, TopicKey topic,
                                         std::uint32_t partition) const {
  Query row =
      catalog_.query("SELECT note FROM slots WHERE topic = ? AND group_name = ? AND part = ?",
                     topic, group, partition);
  return row.step() ? row.get<std::string>() : "";
}

void PositionTable::delete_group(const std::string& group) const {
  catalog_.write("DELETE FROM slots WHERE group_name = ?", group);
  catalog_.write("DELETE FROM patterns WHERE group_name = ?", group);
}

void PositionTable::delete_positions(const std::string& group, TopicKey topic) const {
  catalog_.write("DELETE FROM slots WHERE topic = ? AND group_name = ?", topic, group);
}

}  // namespace runnel::broker
