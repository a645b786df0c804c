#include "broker/journal/leaving.h"

#include "broker/directory/audit.h"
#include "broker/directory/catalog_directory.h"
#include "broker/journal/follower.h"
#include "stream/base/logging.h"
#include "stream/base/small_files.h"

namespace runnel::broker {
namespace {

void make_catalog_stand_alone(const Config& config, Disk& disk) {
  const std::filesystem::path path = config.catalog_directory / catalog_file;
  if (!disk.open(path)) throw file_error("open", path, ENOENT);
  Catalog catalog{path, config.sqlite_vfs, path, config.later_migrations};
  const auto place = JournalTable{catalog}.place();
  for (const std::string& id : JournalDirectory::ids(disk, config.data_directory)) {
    const auto reached = JournalDirectory{disk, config.data_directory, id}.reached();
    if (!reached) continue;
    if (!place || place->id != id) throw copy_from_another_journal(config.catalog_directory);
    if (place->position >= *reached) continue;
    throw make_error(ErrorCode::damaged,
                     "this broker's catalog ends at entry {} of the journal, and another has seen "
                     "{}: leave the journal on the broker that led last",
                     place->position, *reached);
  }
  const std::vector<std::string> findings = audit_catalog(disk, config.data_directory, catalog);
  if (!findings.empty()) throw stale_catalog(findings.front());
  JournalTable{catalog}.leave();
}

}  // namespace

void leave_journal(const Config& config, Disk& disk) try {
  if (!has_journal(config.data_directory)) return;
  if (config.journal && !Follower{config, disk}.step(1h))
    throw Error{ErrorCode::directory_in_use, "another broker leads: stop all others first"};
  make_catalog_stand_alone(config, disk);
  // The directory is renamed before it is removed, so that no broker finds half of it.
  const std::filesystem::path removed = config.data_directory / "journal.old";
  std::filesystem::remove_all(removed);
  std::filesystem::rename(config.data_directory / journal_directory, removed);
  sync_path(config.data_directory);
  std::filesystem::remove_all(removed);
  if (config.journal) config.journal->destroy();
  log(LogLevel::info, "the store has left its journal");
} catch (const CatalogFailure& failure) {
  throw Error{failure.error()};
} catch (const std::filesystem::filesystem_error& error) {
  throw file_error("remove", error.path1(), error.code().value());
}

}  // namespace runnel::broker
