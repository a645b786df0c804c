#include "broker/journal/journal_upgrade.h"

#include "broker/directory/journal_directory.h"
#include "broker/journal/image_file.h"
#include "stream/base/logging.h"
#include "stream/base/rare_path.h"

namespace runnel::broker {
namespace {

std::filesystem::path upgrade_draft_path(const Config& config) {
  return config.catalog_directory / "upgrade.db";
}

void write_migrated_image(const Config& config, Disk& disk, Catalog& copy, std::uint64_t position,
                          const std::filesystem::path& image) {
  const std::filesystem::path path = upgrade_draft_path(config);
  write_image(disk, copy.database(), path);
  Catalog draft{path, config.sqlite_vfs, path};
  draft.migrate();
  draft.skip_in_journal_to(position);
  draft.database().fold_log();
  write_image(disk, draft.database(), image);
}

}  // namespace

void upgrade_journal(const Config& config, Disk& disk, Catalog& copy, const Journal::Term& term) {
  Journal& journal = *config.journal;
  const Catalog::JournalPlace place = copy.journal_place().value();
  // No two attempts have the same epoch. So the snapshots of those that failed lie before this
  // entry, where no broker looks.
  const Journal::Entry first{.position = place.position + term.epoch, .stamp = place.stamp};
  JournalDirectory directory{disk, config.data_directory, place.id};
  directory.remove_snapshots_before(first.position, journal.own_layout());
  const std::filesystem::path image = directory.new_snapshot(first.position, journal.own_layout());
  remove_upgrade_draft(config, disk);
  try {
    write_migrated_image(config, disk, copy, first.position, image);
  } catch (...) {
    // A disk may be full, and a leader of the older version needs the room.
    disk.remove_now(image);
    remove_upgrade_draft(config, disk);
    throw;
  }
  remove_upgrade_draft(config, disk);
  if (!journal.start_again(term.epoch, first))
    throw Error{ErrorCode::broker_unavailable,
                "the journal no longer takes this broker for leader"};
  rare_path<"journal: it is upgraded">();
  log(LogLevel::info, "the journal is now of format {}", journal.own_layout());
}

void remove_upgrade_draft(const Config& config, Disk& disk) {
  remove_catalog(disk, upgrade_draft_path(config));
}

}  // namespace runnel::broker
