#include "broker/journal/replay.h"

#include <runnel/format/record.h>

#include "broker/catalog/journal_table.h"
#include "broker/catalog/row_changes.h"
#include "stream/base/random.h"
#include "stream/base/rare_path.h"

namespace runnel::broker {
namespace {

// A standby of Runnel 0.2.0 knows no migrations, and reads this as a row of `flushes` with only
// NULLs. That breaks a constraint, so the standby connects again and finds the journal's new
// format. An entry that it could not parse would make it discard its copy as damaged.
constexpr std::string_view migration_mark{"+flushes\0\5\5\5\5\5\5\5", 16};

void replay_migration(Catalog& copy, const Journal::Entry& entry) {
  const std::string_view rest = std::string_view{entry.changes}.substr(migration_mark.size());
  const std::uint32_t version =
      rest.size() == sizeof(std::uint32_t) ? format::load<std::uint32_t>(rest.data()) : 0;
  if (version <= copy.version() || version > copy.latest_version())
    copy.fail_as_damaged("it does not fit the journal");
  copy.migrate_to(version);
  JournalTable{copy}.advance(entry.position, entry.stamp);
}

}  // namespace

Journal::Entry migration_entry(std::uint64_t position, std::uint32_t version) {
  Journal::Entry entry{
      .position = position, .stamp = random_id(), .changes = std::string{migration_mark}};
  entry.changes.append(reinterpret_cast<const char*>(&version), sizeof version);
  return entry;
}

void replay(Catalog& copy, std::span<const Journal::Entry> entries) {
  copy.begin_write(Sync::none);
  std::optional<RowChanges> rows;
  for (const Journal::Entry& entry : entries) {
    if (entry.changes.starts_with(migration_mark)) {
      if (entry.position != entries.back().position)
        rare_path<"journal: a standby replays a migration">();
      replay_migration(copy, entry);
      // The rows that follow have the new columns.
      rows.reset();
      continue;
    }
    if (!rows) rows.emplace(copy.database());
    rows->replay(entry.changes);
  }
  if (JournalTable{copy}.place().value().stamp != entries.back().stamp)
    copy.fail_as_damaged("it does not fit the journal");
}

}  // namespace runnel::broker
