#include "broker/directory/audit.h"

#include <algorithm>
#include <map>

#include "broker/catalog/segment_table.h"
#include "broker/catalog/topic_table.h"
#include "stream/base/logging.h"
#include "stream/io/segment_reader.h"

namespace runnel::broker {
namespace {

namespace fs = std::filesystem;
using Findings = std::vector<std::string>;

void find_unknown_files(Disk& disk, const fs::path& root, Catalog& catalog, Findings& findings,
                        const OnStray& on_stray) {
  const std::string last = format::segment_file_name(SegmentTable{catalog}.last_id());
  std::map<std::string, TopicKey> keys;
  for (const auto& folder : TopicTable{catalog}.folders()) keys[folder.id.to_string()] = folder.key;
  for_each_topic_directory(
      disk, root, [&](const fs::path& directory, const std::vector<std::string>& files) {
        std::set<std::string> known;
        const auto key = keys.find(directory.filename());
        if (key != keys.end()) {
          for (const SegmentId id : SegmentTable{catalog}.of_topic(key->second))
            known.insert(format::segment_file_name(id));
        }
        for (const std::string& file : files) {
          if (known.contains(file)) continue;
          if (key == keys.end() || file.size() != last.size() || file > last) {
            findings.push_back(
                fmt::format("the catalog does not know {}", quote((directory / file).native())));
          } else if (on_stray) {
            on_stray(directory / file);
          }
        }
      });
}

// SQLite silently drops all commits after a damaged one in its log. The flushes of those commits
// then look like an uncommitted tail. But each batch header names the writer's last answered flush,
// so a later header gives them away.
void find_answered_tail(Disk& disk, const fs::path& path, const SegmentTable::Tail& tail,
                        Findings& findings) {
  const auto file = disk.open(path);
  if (!file) return;
  const auto look = [&](const format::BatchHeader& header) {
    if (header.segment != tail.segment) return false;
    if (header.answered_sequence <= tail.last_sequence) return true;
    findings.push_back(
        fmt::format("{} shows that flush {} was committed, and the catalog ends at {}",
                    quote(path.native()), header.answered_sequence, tail.last_sequence));
    return false;
  };
  SegmentReader{*file}.walk(tail.end, SegmentReader::AtDamage::stop, look);
}

}  // namespace

Error stale_catalog(std::string_view evidence) {
  return make_error(ErrorCode::damaged,
                    "the catalog is missing, damaged or older than the segments: {}. Nothing was "
                    "changed. Restore a backup, or use 'runnel salvage'",
                    evidence);
}

Error copy_from_another_journal(const fs::path& catalog_directory) {
  return make_error(ErrorCode::invalid_argument,
                    "the catalog in {} is not in step with this store, which has joined or left a "
                    "journal since. To stand by, start with an empty `catalog_directory`",
                    quote(catalog_directory.native()));
}

void for_each_topic_directory(
    Disk& disk, const fs::path& data_directory,
    const std::function<void(const fs::path&, const std::vector<std::string>&)>& visit) {
  const fs::path topics = format::topics_directory(data_directory);
  const std::size_t id_length = Uuid{}.to_string().size();
  for (const std::string& name : disk.list(topics)) {
    if (name.size() != id_length) continue;
    std::vector<std::string> files = disk.list(topics / name);
    std::erase_if(files, [](const std::string& file) { return !file.ends_with(".seg"); });
    std::ranges::sort(files);
    if (!files.empty()) visit(topics / name, files);
  }
}

void check_catalog_exists(Disk& disk, const fs::path& data_directory,
                          const fs::path& catalog_directory) {
  // SQLite deletes the log of a database whose file is missing or empty, so this looks before
  // SQLite opens it.
  const auto catalog = disk.open(catalog_directory / catalog_file);
  if (catalog && !catalog->read_now({}, 1).empty()) return;
  for_each_topic_directory(disk, data_directory, [&](const fs::path& directory, const auto&) {
    throw stale_catalog(fmt::format("{} is missing or empty, but {} holds segments",
                                    quote((catalog_directory / catalog_file).native()),
                                    quote(directory.native())));
  });
}

Findings audit_catalog(Disk& disk, const fs::path& data_directory, Catalog& catalog,
                       const OnStray& on_stray) {
  Findings findings;
  find_unknown_files(disk, data_directory, catalog, findings, on_stray);
  for (const SegmentTable::Tail& tail : SegmentTable{catalog}.durable_tails()) {
    try {
      find_answered_tail(disk, format::segment_path(data_directory, tail.topic, tail.segment), tail,
                         findings);
    } catch (const Error& error) {
      // One file that belongs to another user must not keep all topics from being served.
      if (error.code() != ErrorCode::access_denied) throw;
      log(LogLevel::warning, "{}", error.what());
    }
  }
  return findings;
}

}  // namespace runnel::broker
