#include "broker/directory/catalog_directory.h"

#include <sys/stat.h>
#include <unistd.h>

#include "broker/catalog/catalog.h"
#include "broker/directory/journal_directory.h"
#include "broker/directory/store_access.h"
#include "stream/base/logging.h"
#include "stream/base/small_files.h"
#include "stream/os/file_systems.h"
#include "stream/protocol/credentials.h"

namespace runnel::broker {
namespace {

namespace fs = std::filesystem;

/// If the catalog is elsewhere, this file in the data directory holds its directory's path.
constexpr std::string_view pointer_file = "catalog-directory";

void keep_note(const fs::path& path, const std::string& text, const fs::path& data_directory) {
  if (read_small_file(path) != text) {
    overwrite_file(path, text, S_IRUSR | S_IWUSR);
    sync_path(path);
    sync_path(path.parent_path());
  }
  match_store_access(path, data_directory);
}

void check_pair(const fs::path& data, const fs::path& directory) {
  if (fs::exists(data / catalog_file)) {
    throw make_error(ErrorCode::invalid_argument,
                     "both {} and {} hold a catalog. To restore a backup, empty the second and "
                     "move the backup's {} there",
                     quote(data.native()), quote(directory.native()), catalog_file);
  }
  if (!fs::exists(format::topics_directory(data))) {
    throw make_error(ErrorCode::invalid_argument,
                     "the catalog in {} belongs to a store, and {} holds none: is it mounted?",
                     quote(directory.native()), quote(data.native()));
  }
  // A catalog that was moved here by hand has no id yet.
  const std::string id = read_small_file(directory / store_id_file).value_or("");
  if (!id.empty() && id != read_small_file(data / store_id_file)) {
    throw make_error(ErrorCode::invalid_argument,
                     "the catalog in {} belongs to another store than {}",
                     quote(directory.native()), quote(data.native()));
  }
}

fs::path full_path(const fs::path& path) {
  const fs::path full = fs::weakly_canonical(fs::absolute(path));
  return full.has_filename() ? full : full.parent_path();
}

void refuse_network(fs::path directory) {
  const std::string shown = quote(directory.native());
  while (!fs::exists(directory)) directory = directory.parent_path();
  if (const auto kind = network_file_system(directory)) {
    throw make_error(
        ErrorCode::invalid_argument,
        "the catalog cannot be in {}, which is on a network file system ({}): SQLite "
        "cannot rely on its locks and syncs. Name a local directory with `catalog_directory`",
        shown, *kind);
  }
}

}  // namespace

fs::path find_catalog_directory(const fs::path& data_directory) {
  if (fs::exists(data_directory / catalog_file)) return data_directory;
  const std::string noted = read_small_file(data_directory / pointer_file).value_or("");
  return noted.empty() ? data_directory : fs::path{noted};
}

bool has_journal(const fs::path& data_directory) {
  std::error_code unreadable;
  return fs::is_directory(data_directory / journal_directory, unreadable);
}

std::string store_id(const fs::path& data_directory) {
  return read_small_file(data_directory / store_id_file).value_or("");
}

bool has_the_catalog(const fs::path& data_directory, const fs::path& catalog_directory) {
  return fs::exists(catalog_directory / catalog_file) || store_id(data_directory).empty();
}

void check_catalog_directory(const BrokerOptions& options) try {
  const fs::path& data_directory = options.data_directory;
  const fs::path& wanted = options.catalog_directory;
  if (data_directory.empty())
    throw Error{ErrorCode::invalid_argument, "the broker needs a data directory"};
  const fs::path data = full_path(data_directory);
  const fs::path directory = wanted.empty() ? data : full_path(wanted);
  if (options.journal.empty() && !options.leave_journal && has_journal(data)) {
    throw make_error(ErrorCode::invalid_argument,
                     "the store in {} has a journal: name it with `journal`, or take the store off "
                     "it with `leave_journal`",
                     quote(data.native()));
  }
  if (!options.journal.empty() && directory == data) {
    throw Error{ErrorCode::invalid_argument,
                "with a journal, each broker needs a `catalog_directory` of its own, on a local "
                "disk"};
  }
  if (fs::is_directory(directory)) require_writable(directory);
  refuse_network(directory);
  if (directory != data && fs::exists(directory / catalog_file)) return check_pair(data, directory);
  const fs::path last = find_catalog_directory(data);
  if (last != directory && fs::exists(last / catalog_file) && !has_journal(data)) {
    throw make_error(
        ErrorCode::invalid_argument,
        "the catalog of {} is in {}: name that with `catalog_directory`, or move its files "
        "catalog.db* to {}",
        quote(data.native()), quote(last.native()), quote(directory.native()));
  }
} catch (const fs::filesystem_error& error) {
  throw file_error("use the directory", error.path1(), error.code().value());
}

fs::path make_catalog_directory(const fs::path& data_directory, const fs::path& wanted) {
  fs::path directory = wanted.empty() ? data_directory : full_path(wanted);
  if (!fs::exists(directory)) {
    make_directories(directory);
    fs::permissions(directory, fs::perms::owner_all);
    hand_over(directory, facts_of(format::topics_directory(data_directory)));
  }
  return directory;
}

void pair_directories(const fs::path& data_directory, const fs::path& catalog_directory) {
  for (const std::string_view name : {catalog_file, catalog_log_file})
    match_store_access(catalog_directory / name, data_directory);
  std::string id = store_id(data_directory);
  if (id.empty()) id = random_secret();
  if (catalog_directory == data_directory) {
    ::unlink((data_directory / pointer_file).c_str());
    try {
      return keep_note(data_directory / store_id_file, id, data_directory);
    } catch (const Error& error) {
      // The broker must start even on a full disk, since only a running broker can delete topics.
      if (error.code() != ErrorCode::disk_full) throw;
      return log(LogLevel::warning, "{}", error.what());
    }
  }
  keep_note(data_directory / store_id_file, id, data_directory);
  keep_note(catalog_directory / store_id_file, id, data_directory);
  keep_note(data_directory / pointer_file, catalog_directory.native(), data_directory);
}

}  // namespace runnel::broker
