#include "broker/catalog_directory.h"

#include <sys/stat.h>

#include "broker/catalog.h"
#include "stream/file_systems.h"
#include "stream/small_files.h"

namespace runnel::broker {
namespace {

namespace fs = std::filesystem;

/// In the data directory, if the catalog is elsewhere. It holds the path.
constexpr std::string_view pointer_file = "catalog-directory";

fs::path full_path(const fs::path& path) {
  const fs::path full = fs::weakly_canonical(fs::absolute(path));
  return full.has_filename() ? full : full.parent_path();
}

void refuse_network(fs::path directory) {
  const std::string shown = quote(directory.native());
  while (!fs::exists(directory)) directory = directory.parent_path();
  if (const auto kind = network_file_system(directory)) {
    throw make_error(ErrorCode::invalid_argument,
                     "the catalog cannot be in {}, which is on a network file system ({}): SQLite "
                     "cannot rely on its locks and syncs. Name a local directory with --catalog",
                     shown, *kind);
  }
}

}  // namespace

fs::path find_catalog_directory(const fs::path& data_directory) {
  if (fs::exists(data_directory / catalog_file)) return data_directory;
  const std::string noted = read_small_file(data_directory / pointer_file).value_or("");
  return noted.empty() ? data_directory : fs::path{noted};
}

void check_catalog_directory(const fs::path& data_directory, const fs::path& wanted) {
  const fs::path data = full_path(data_directory);
  const fs::path directory = wanted.empty() ? data : full_path(wanted);
  refuse_network(directory);
  if (directory != data && fs::exists(directory / catalog_file)) {
    if (fs::exists(data / pointer_file) || fs::exists(format::topics_directory(data))) return;
    throw make_error(ErrorCode::invalid_argument,
                     "the catalog in {} belongs to a store, and {} holds none: is it mounted?",
                     quote(directory.native()), quote(data.native()));
  }
  const fs::path last = find_catalog_directory(data);
  if (last != directory && fs::exists(last / catalog_file)) {
    throw make_error(ErrorCode::invalid_argument,
                     "the catalog of {} is in {}: name that with --catalog, or move its files "
                     "catalog.db* to {}",
                     quote(data.native()), quote(last.native()), quote(directory.native()));
  }
}

fs::path prepare_catalog_directory(const fs::path& data_directory, const fs::path& wanted) {
  fs::path directory = wanted.empty() ? data_directory : full_path(wanted);
  if (directory == data_directory) {
    fs::remove(data_directory / pointer_file);
    return directory;
  }
  if (!fs::exists(directory)) {
    make_directories(directory);
    fs::permissions(directory, fs::perms::owner_all);
  }
  if (find_catalog_directory(data_directory) != directory) {
    overwrite_file(data_directory / pointer_file, directory.native(), S_IRUSR | S_IWUSR | S_IRGRP);
    sync_path(data_directory / pointer_file);
  }
  return directory;
}

}  // namespace runnel::broker
