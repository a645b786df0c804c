#include "broker/audit.h"

#include <algorithm>

namespace runnel::broker {
namespace {

namespace fs = std::filesystem;

Error stale_catalog(std::string_view evidence) {
  return make_error(
      ErrorCode::damaged,
      "the catalog is missing, damaged or older than the segments: {}. Nothing was changed",
      evidence);
}

/// Visits the segment files of each directory that is named like a topic's.
void for_each_topic_directory(
    Disk& disk, const fs::path& data_directory,
    const std::function<void(const fs::path&, const std::vector<std::string>&)>& visit) {
  const fs::path topics = format::topics_directory(data_directory);
  const std::size_t id_length = Uuid{}.to_string().size();
  for (const std::string& name : disk.list(topics)) {
    if (name.size() != id_length) continue;
    std::vector<std::string> files = disk.list(topics / name);
    std::erase_if(files, [](const std::string& file) { return !file.ends_with(".seg"); });
    if (!files.empty()) visit(topics / name, files);
  }
}

void check_files_are_known(Context& context) {
  std::map<std::string, TopicKey> keys;
  for (const auto& folder : context.catalog.topic_folders())
    keys[folder.id.to_string()] = folder.key;
  for_each_topic_directory(
      context.loop.disk(), context.config.data_directory,
      [&](const fs::path& directory, const std::vector<std::string>& files) {
        std::set<std::string> known;
        if (const auto key = keys.find(directory.filename()); key != keys.end()) {
          for (const SegmentId id : context.catalog.segments_of(key->second)) {
            known.insert(format::segment_file_name(id));
          }
        }
        for (const std::string& file : files) {
          if (known.contains(file)) continue;
          throw stale_catalog(
              fmt::format("it does not know {}", quote((directory / file).native())));
        }
      });
}

// SQLite drops without a word all commits after a damaged one in its log. The flushes that they
// covered look like an uncommitted tail, except that later ones say they were answered.
void check_tail(Context& context, const Topic& topic, const OpenSegment& segment,
                std::uint64_t next_sequence) {
  const fs::path path = context.path_of(topic, segment.id);
  const auto file = context.loop.disk().open(path);
  for (FilePosition position = segment.end; file;) {
    const auto header =
        format::decode_batch_header(file->read_now(position, sizeof(format::BatchHeader)));
    if (!header || header->segment != segment.id || header->position != position) return;
    if (header->answered_sequence >= next_sequence) {
      throw stale_catalog(
          fmt::format("{} shows that flush {} was committed, and the catalog ends at {}",
                      quote(path.native()), header->answered_sequence, next_sequence - 1));
    }
    position = position + header->batch_bytes();
  }
}

}  // namespace

void check_catalog_exists(Disk& disk, const fs::path& data_directory) {
  // SQLite deletes the log of a database whose file is missing or empty, so look before it does.
  const auto catalog = disk.open(data_directory / catalog_file);
  if (catalog && !catalog->read_now({}, 1).empty()) return;
  for_each_topic_directory(disk, data_directory, [&](const fs::path& directory, const auto&) {
    throw stale_catalog(fmt::format("{} is missing or empty, but {} holds segments",
                                    quote((data_directory / catalog_file).native()),
                                    quote(directory.native())));
  });
}

void audit_catalog(Context& context, Topics& topics, const Writers& writers) {
  check_files_are_known(context);
  for (const auto& [id, segment] : writers.open_segments()) {
    const Topic& topic = topics.at(segment.topic);
    if (!topic.buffered) check_tail(context, topic, segment, writers.next_sequence(segment.writer));
  }
}

}  // namespace runnel::broker
