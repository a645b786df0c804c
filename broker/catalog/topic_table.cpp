#include "broker/catalog/topic_table.h"

#include <fmt/ranges.h>

#include "broker/catalog/flush_table.h"
#include "stream/base/topic_settings.h"

namespace runnel::broker {
namespace {

/// Visits each stored field of a topic but its settings, with its column's name.
template <class Stored, class Visit>
void for_each_topic_field(Stored& topic, const Visit& visit) {
  visit("key", topic.key);
  visit("id", topic.id);
  visit("name", topic.name);
  visit("buffered", topic.buffered);
  visit("floor_flush", topic.floor.flush);
  visit("floor_bytes", topic.floor.bytes);
  visit("floor_time", topic.floor.time);
  visit("floor_ends", topic.floor.ends);
  visit("synced", topic.synced);
  visit("reserved", topic.reserved);
  visit("had_writer", topic.had_writer);
  visit("lost_writers", topic.lost_writers);
  visit("merged", topic.merged);
  visit("compacted", topic.compacted);
  visit("compacted_ends", topic.compacted_ends);
  visit("tombstones_before", topic.tombstones_before);
  visit("tombstones_since", topic.tombstones_since);
  visit("grown_at", topic.grown_at);
  visit("saved_bytes", topic.saved_bytes);
  visit("starts", topic.starts);
  visit("note", topic.note);
  visit("floor_holes", topic.floor.holes);
  visit("holes_are_counted", topic.holes_are_counted);
  visit("damage_first", topic.damage.first);
  visit("damage_end", topic.damage.end);
  visit("damage", topic.damage.description);
}

/// Each column of the table of topics, with the value that it has in rows that are older than it.
std::vector<std::pair<std::string, std::string>> topic_columns() {
  std::vector<std::pair<std::string, std::string>> columns;
  const Topic fresh;
  for_each_topic_field(fresh,
                       [&](const char* name, const auto&) { columns.emplace_back(name, "NULL"); });
  for_each_topic_setting([&](const auto& setting) {
    columns.emplace_back(setting.stored_name,
                         std::to_string(setting.to_number(fresh.*setting.value)));
  });
  return columns;
}

std::string save_topic_sql() {
  std::vector<std::string> names;
  for (const auto& [name, otherwise] : topic_columns()) names.push_back(name);
  return fmt::format("REPLACE INTO topics({}) VALUES ({})", fmt::join(names, ", "),
                     fmt::join(std::vector<char>(names.size(), '?'), ", "));
}

}  // namespace

std::vector<Topic> TopicTable::all() const {
  std::vector<Topic> topics;
  std::vector<std::string> columns;
  for (const auto& [name, otherwise] : topic_columns())
    columns.push_back(catalog_.has_column("topics", name) ? name : otherwise);
  const std::string sql =
      fmt::format("SELECT {} FROM topics WHERE name IS NOT NULL", fmt::join(columns, ", "));
  for (Query rows = catalog_.query(catalog_.keep_sql(sql)); rows.step();) {
    Topic& topic = topics.emplace_back();
    int column = 0;
    for_each_topic_field(
        topic, [&]<class Field>(const char*, Field& field) { field = rows.get<Field>(column++); });
    for_each_topic_setting([&](const auto& setting) {
      topic.*setting.value = setting.from_number(rows.get<std::uint64_t>(column++));
    });
    topic.head = FlushTable{catalog_}.head_of(topic);
  }
  return topics;
}

void TopicTable::save(const Topic& topic) const {
  static const std::string sql = save_topic_sql();
  catalog_.begin_write(Sync::with_commit);
  Query row = catalog_.query(sql.c_str());
  int column = 0;
  for_each_topic_field(topic, [&](const char*, const auto& field) { row.bind(++column, field); });
  for_each_topic_setting(
      [&](const auto& setting) { row.bind(++column, setting.to_number(topic.*setting.value)); });
  row.step();
}

void TopicTable::save_synced_point(const Topic& topic) const {
  catalog_.write(Sync::background, "UPDATE topics SET synced = ? WHERE key = ?", topic.synced,
                 topic.key);
}

void TopicTable::save_merged_point(const Topic& topic) const {
  catalog_.write(Sync::none, "UPDATE topics SET merged = ? WHERE key = ?", topic.merged, topic.key);
}

void TopicTable::mark_deleted(TopicKey topic) const {
  catalog_.write("UPDATE topics SET name = NULL WHERE key = ?", topic);
  catalog_.write("DELETE FROM slots WHERE topic = ?", topic);
  catalog_.write("DELETE FROM doubts WHERE topic = ?", topic);
  catalog_.write("DELETE FROM tags WHERE topic = ?", topic);
}

std::vector<TopicTable::Folder> TopicTable::folders() const {
  return catalog_.query("SELECT key, id, name IS NULL FROM topics")
      .all<Folder>(&Folder::key, &Folder::id, &Folder::deleted);
}

void TopicTable::forget(TopicKey topic) const {
  catalog_.write(Sync::none, "DELETE FROM topics WHERE key = ?", topic);
}

void TopicTable::add_unverified_range(TopicKey topic, FlushIndex first, FlushIndex end) const {
  catalog_.write("REPLACE INTO doubts VALUES (?, ?, ?)", topic, first, end);
}

std::vector<std::pair<FlushIndex, FlushIndex>> TopicTable::take_unverified_ranges(
    TopicKey topic) const {
  auto ranges = catalog_.pairs<FlushIndex, FlushIndex>(
      "SELECT first, end_flush FROM doubts WHERE topic = ?", topic);
  catalog_.write("DELETE FROM doubts WHERE topic = ?", topic);
  return ranges;
}

}  // namespace runnel::broker
