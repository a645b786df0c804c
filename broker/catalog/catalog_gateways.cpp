// The part of Catalog that keeps tags and notes.
#include "broker/catalog/catalog.h"

namespace runnel::broker {

void Catalog::save_tag(TopicKey topic, const Tag& tag, Timestamp time) {
  write_unsynced("REPLACE INTO tags VALUES (?, ?, ?, ?, ?)", topic, tag.name, as_blob(tag.value),
                 tag.offset, time);
}

std::optional<Tag> Catalog::find_tag(TopicKey topic, const std::string& name) {
  Query row = database_.query("SELECT value, first_offset FROM tags WHERE topic = ? AND name = ?",
                              topic, name);
  if (!row.step()) return std::nullopt;
  Tag tag{name};
  row.read(tag.value, tag.offset);
  return tag;
}

std::size_t Catalog::count_tags(TopicKey topic, const std::string& prefix) {
  return column<std::size_t>("SELECT count(*) FROM tags WHERE topic = ? AND name >= ? AND name < ?",
                             topic, prefix, prefix + '\xff')
      .at(0);
}

std::vector<Tag> Catalog::find_tags(TopicKey topic, const std::string& prefix,
                                    const std::string& first) {
  std::vector<Tag> tags;
  const std::string beyond = prefix + '\xff';
  for (Query rows =
           database_.query("SELECT name, value, first_offset FROM tags WHERE topic = ? AND "
                           "name >= ? AND name < ?",
                           topic, std::max(prefix, first), beyond);
       rows.step();) {
    Tag& tag = tags.emplace_back();
    rows.read(tag.name, tag.value, tag.offset);
  }
  return tags;
}

std::optional<Catalog::TagPlace> Catalog::forget_tags_before(Timestamp time, const TagPlace& first,
                                                             std::size_t most) {
  std::vector<TagPlace> over;
  std::optional<TagPlace> rest;
  for (Query rows = database_.query(
           "SELECT topic, name, time FROM tags WHERE (topic, name) >= (?, ?) ORDER BY topic, name",
           first.first, first.second);
       !rest && rows.step();) {
    TagPlace place;
    Timestamp stored;
    rows.read(place.first, place.second, stored);
    if (most-- == 0) {
      rest = std::move(place);
    } else if (stored < time) {
      over.push_back(std::move(place));
    }
  }
  for (const auto& [topic, name] : over)
    write_unsynced("DELETE FROM tags WHERE topic = ? AND name = ?", topic, name);
  return rest;
}

void Catalog::save_noted_position(const std::string& group, TopicKey topic, std::uint32_t partition,
                                  const StoredPosition& stored, const std::string& note) {
  write_unsynced("REPLACE INTO slots VALUES (?, ?, ?, ?, ?, 0, 0, 0, ?, ?, 0)", group, topic,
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
