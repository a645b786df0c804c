#include "broker/directory/backup_directory.h"

#include "broker/catalog/object_table.h"
#include "broker/catalog/segment_table.h"
#include "broker/catalog/topic_table.h"
#include "stream/base/small_files.h"
#include "stream/base/store_files.h"
#include "stream/io/segment_reader.h"

namespace runnel::broker {
namespace {

namespace fs = std::filesystem;

void cut_topic_to(Disk& disk, const fs::path& directory, const SegmentEnds& ends) {
  std::map<std::string, FilePosition> by_name;
  for (const auto& [segment, end] : ends) by_name[format::segment_file_name(segment)] = end;
  bool removed = false;
  for (const std::string& name : disk.list(directory)) {
    const auto kept = by_name.find(name);
    if (kept == by_name.end()) {
      disk.remove_now(directory / name);
      removed = true;
    } else if (fs::file_size(directory / name) > raw(kept->second)) {
      disk.truncate_now(directory / name, kept->second);
      sync_path(directory / name);
    }
  }
  if (removed) disk.sync_directory(directory);
}

}  // namespace

SegmentEnds ends_in_backup(Disk& disk, const fs::path& data_directory, Catalog& catalog,
                           const Topic& topic, const std::vector<SegmentTable::Tail>& mandated) {
  const auto committed = SegmentTable{catalog}.committed_ends(topic.key);
  SegmentEnds ends{committed.begin(), committed.end()};
  std::erase_if(ends, [&](const auto& entry) {
    const std::optional<StoredObject> object = ObjectTable{catalog}.of_segment(entry.first);
    return object && object->is_readable();
  });
  for (const SegmentTable::Tail& tail : mandated) {
    if (tail.topic != topic.id) continue;
    const auto file = disk.open(format::segment_path(data_directory, topic.id, tail.segment));
    if (!file) continue;
    SegmentReader{*file}.walk(tail.end, SegmentReader::AtDamage::stop, [&](const auto& header) {
      if (header.answered_sequence > tail.last_sequence) return false;
      ends[tail.segment] = header.position + header.batch_bytes();
      return true;
    });
  }
  return ends;
}

void cut_backup_to(Disk& disk, const fs::path& directory, Catalog* catalog) {
  const fs::path topics = format::topics_directory(directory);
  const std::vector<std::string> names = disk.list(topics);
  std::set<std::string> unknown{names.begin(), names.end()};
  if (catalog != nullptr) {
    const std::vector<SegmentTable::Tail> mandated = SegmentTable{*catalog}.mandated_tails();
    for (const Topic& topic : TopicTable{*catalog}.all()) {
      unknown.erase(topic.id.to_string());
      cut_topic_to(disk, format::topic_directory(directory, topic.id),
                   ends_in_backup(disk, directory, *catalog, topic, mandated));
    }
  }
  for (const std::string& name : unknown) fs::remove_all(topics / name);
  disk.sync_directory(topics);
}

void turn_backup_into_store(Disk& disk, const fs::path& data_directory,
                            const fs::path& catalog_directory) try {
  if (!fs::exists(data_directory / backup_source_file)) return;
  const fs::path path = catalog_directory / catalog_file;
  if (!fs::exists(path)) {
    throw make_error(ErrorCode::damaged,
                     "{} is a backup, and its {} is missing: it has never finished, or the file "
                     "was moved",
                     quote(data_directory.native()), quote(path.native()));
  }
  if (fs::exists(data_directory / backup_under_way_file)) {
    Catalog catalog{path, "", path};
    cut_backup_to(disk, data_directory, &catalog);
  }
  // From now on the restored store has a history of its own, so it must not keep the original's id.
  for (const std::string_view name :
       {backup_under_way_file, backup_without_cold_file, store_id_file, backup_source_file}) {
    disk.remove_now(data_directory / name);
    disk.sync_directory(data_directory);
  }
} catch (const CatalogFailure& failure) {
  throw Error{failure.error()};
} catch (const fs::filesystem_error& error) {
  throw file_error("use", error.path1(), error.code().value());
}

}  // namespace runnel::broker
