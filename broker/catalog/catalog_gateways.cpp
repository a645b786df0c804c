// The part of Catalog that keeps tags and notes for gateways.
#include "broker/catalog/catalog.h"

namespace runnel::broker {

void Catalog::save_tag(TopicKey topic, const Tag& tag, Timestamp time) {
  write_unsynced("REPLACE INTO tags VALUES (?, ?, ?, ?, ?)", topic, tag.name, as_blob(tag.value),
                 tag.offset, time);
}

std::vector<Tag> Catalog::find_tags(TopicKey topic, const std::string& prefix) {
  std::vector<Tag> tags;
  const std::string beyond = prefix + '\xff';
  for (Query rows =
           database_.query("SELECT name, value, first_offset FROM tags WHERE topic = ? AND "
                           "name >= ? AND name < ?",
                           topic, prefix, beyond);
       rows.step();) {
    Tag& tag = tags.emplace_back();
    rows.read(tag.name, tag.value, tag.offset);
  }
  return tags;
}

void Catalog::forget_tags_before(Timestamp time) {
  if (!column<int>("SELECT 1 FROM tags WHERE time < ? LIMIT 1", time).empty())
    write_unsynced("DELETE FROM tags WHERE time < ?", time);
}

void Catalog::save_noted_position(const std::string& group, TopicKey topic, std::uint32_t partition,
                                  const StoredPosition& stored, const std::string& note) {
  write_unsynced("REPLACE INTO slots VALUES (?, ?, ?, ?, ?, 0, 0, 0, ?, ?)", group, topic,
                 partition, stored.position, stored.positioned, stored.missed, as_blob(note));
  require_sync_before_telling();
}

std::string Catalog::position_note(const std::string& group, TopicKey topic,
                                   std::uint32_t partition) {
  Query row =
      database_.query("SELECT note FROM slots WHERE topic = ? AND group_name = ? AND part = ?",
                      topic, group, partition);
  return row.step() ? row.get<std::string>() : "";
}

}  // namespace runnel::broker
