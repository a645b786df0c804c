#include "broker/maintenance/own_objects.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "broker/common/claims.h"
#include "broker/common/object_marks.h"
#include "stream/io/segment_reader.h"

namespace runnel::broker {
namespace {

namespace fs = std::filesystem;

/// The objects of one store, and the file or folder that says so.
struct Inventory {
  fs::path source;
  std::set<std::uint64_t> objects;
};

/// Of the claims that were copied in, the one that has any of these objects.
std::optional<Inventory> only_claim(Disk& disk, const fs::path& folder,
                                    const std::set<std::uint64_t>& present) {
  std::optional<Inventory> found;
  std::vector<std::string> choices;
  for (const std::string& name : disk.list(folder)) {
    const auto file = is_claim_key(name) ? disk.open(folder / name) : nullptr;
    if (!file) continue;
    std::optional<ObjectIds> claimed = decode_claim(file->read_now({}, file->size_now()));
    if (!claimed) {
      throw make_error(ErrorCode::damaged, "the claim {} is damaged: remove it",
                       quote((folder / name).native()));
    }
    std::erase_if(*claimed, [&](std::uint64_t id) { return !present.contains(id); });
    if (claimed->empty()) continue;
    found = {folder / name, {claimed->begin(), claimed->end()}};
    choices.push_back(fmt::format("{} with {} objects", escape(name), claimed->size()));
  }
  if (choices.size() > 1) {
    throw make_error(ErrorCode::conflict,
                     "{} has the claims of several stores: {}. Leave only that of the store to "
                     "salvage",
                     quote(folder.native()), fmt::join(choices, ", "));
  }
  return found;
}

// A store never uses a segment id twice, so two objects with the same id and different headers are
// of different stores.
void require_one_store(Disk& disk, const TopicFiles& topics) {
  std::map<SegmentId, std::pair<format::SegmentHeader, fs::path>> seen;
  for (const std::vector<fs::path>& files : topics) {
    for (const fs::path& path : files) {
      const auto file = disk.open(path);
      const auto header = file ? SegmentReader{*file}.header() : std::nullopt;
      if (!header) continue;
      const auto& [first, first_path] =
          seen.try_emplace(header->segment, *header, path).first->second;
      if (first.topic == header->topic && first.writer == header->writer) continue;
      if (!ColdObject::in_file(path) && !ColdObject::in_file(first_path)) continue;
      throw make_error(ErrorCode::conflict,
                       "{} and {} are of two stores. Copy the claim of the store to salvage into "
                       "the folder 'topics' too, or remove the other one's objects from there",
                       quote(first_path.native()), quote(path.native()));
    }
  }
}

}  // namespace

std::string keep_own_objects(Disk& disk, const fs::path& data_directory, TopicFiles& topics) {
  std::set<std::uint64_t> present;
  for (const std::vector<fs::path>& files : topics) {
    for (const fs::path& path : files) {
      if (const auto object = ColdObject::in_file(path)) present.insert(object->id);
    }
  }
  if (present.empty()) return {};
  const fs::path marks = data_directory / object_marks_folder;
  const std::optional<Inventory> own =
      fs::exists(marks) ? Inventory{marks, ObjectMarks{disk, data_directory}.list()}
                        : only_claim(disk, format::topics_directory(data_directory), present);
  if (!own) {
    require_one_store(disk, topics);
    return {};
  }
  std::size_t left_out = 0;
  for (std::vector<fs::path>& files : topics) {
    left_out += std::erase_if(files, [&](const fs::path& path) {
      const auto object = ColdObject::in_file(path);
      return object && !own->objects.contains(object->id);
    });
  }
  std::erase_if(topics, [](const auto& files) { return files.empty(); });
  if (left_out == 0) return {};
  return fmt::format("Objects that are left out, since {} does not name them as this store's: {}\n",
                     quote(own->source.native()), left_out);
}

}  // namespace runnel::broker
