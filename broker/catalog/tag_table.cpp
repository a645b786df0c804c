#include "broker/catalog/tag_table.h"

namespace runnel::broker {

void TagTable::save(TopicKey topic, const Tag& tag, Timestamp time) const {
  catalog_.write(Sync::none, "REPLACE INTO tags VALUES (?, ?, ?, ?, ?)", topic, tag.name,
                 as_blob(tag.value), tag.offset, time);
}

std::optional<Tag> TagTable::find(TopicKey topic, const std::string& name) const {
  return catalog_
      .query("SELECT name, value, first_offset FROM tags WHERE topic = ? AND name = ?", topic, name)
      .next<Tag>(&Tag::name, &Tag::value, &Tag::offset);
}

std::size_t TagTable::count(TopicKey topic, const std::string& prefix) const {
  return catalog_
      .column<std::size_t>("SELECT count(*) FROM tags WHERE topic = ? AND name >= ? AND name < ?",
                           topic, prefix, prefix + '\xff')
      .at(0);
}

std::vector<Tag> TagTable::find_all(TopicKey topic, const std::string& prefix,
                                    const std::string& first) const {
  const std::string beyond = prefix + '\xff';
  return catalog_
      .query(
          "SELECT name, value, first_offset FROM tags WHERE topic = ? AND name >= ? AND name < ?",
          topic, std::max(prefix, first), beyond)
      .all<Tag>(&Tag::name, &Tag::value, &Tag::offset);
}

std::optional<TagTable::Place> TagTable::forget_before(Timestamp time, const Place& first,
                                                       std::size_t most) const {
  std::vector<Place> over;
  std::optional<Place> rest;
  for (Query rows = catalog_.query(
           "SELECT topic, name, time FROM tags WHERE (topic, name) >= (?, ?) ORDER BY topic, name",
           first.first, first.second);
       !rest && rows.step();) {
    Place place;
    Timestamp stored;
    rows.read(place.first, place.second, stored);
    if (most-- == 0) {
      rest = std::move(place);
    } else if (stored < time) {
      over.push_back(std::move(place));
    }
  }
  for (const auto& [topic, name] : over)
    catalog_.write(Sync::none, "DELETE FROM tags WHERE topic = ? AND name = ?", topic, name);
  return rest;
}

}  // namespace runnel::broker
