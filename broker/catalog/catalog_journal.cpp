#include "broker/catalog/catalog.h"
#include "broker/catalog/host_table.h"
#include "stream/base/random.h"

namespace runnel::broker {

std::optional<Catalog::JournalPlace> Catalog::journal_place() {
  if (!has_table("journal")) return std::nullopt;
  Query row = database_.query("SELECT id, position, stamp FROM journal");
  if (!row.step()) database_.fail(ErrorCode::damaged, "it has lost its place in the journal");
  JournalPlace place;
  row.read(place.id, place.position, place.stamp);
  return place;
}

void Catalog::join_journal(const std::string& id) {
  write("CREATE TABLE IF NOT EXISTS journal(id TEXT PRIMARY KEY, position, stamp) WITHOUT ROWID");
  write("REPLACE INTO journal VALUES (?, 0, 0)", id);
  commit();
}

void Catalog::skip_in_journal_to(std::uint64_t position) {
  write("UPDATE journal SET position = ?", position);
  commit();
}

void Catalog::leave_journal() {
  if (!journal_place()) return;
  write("DROP TABLE journal");
  // No witness has seen what other brokers committed.
  HostTable{*this}.save_witness(0);
  commit();
}

void Catalog::replay(std::span<const Journal::Entry> entries) {
  if (!changes_) changes_ = std::make_unique<RowChanges>(database_);
  begin_write(Sync::none);
  for (const Journal::Entry& entry : entries) changes_->replay(entry.changes);
  if (journal_place().value().stamp != entries.back().stamp)
    database_.fail(ErrorCode::damaged, "it does not fit the journal");
  end_transaction();
}

void Catalog::keep_in(Keeper& keeper) {
  keeper_ = &keeper;
  changes_ = std::make_unique<RowChanges>(database_);
  changes_->start_recording();
}

// The journal comes first, so this copy is never ahead of it.
bool Catalog::journal_transaction() {
  if (keeper_ == nullptr || !changes_->any()) return false;
  Journal::Entry entry{.position = keeper_->position() + 1, .stamp = random_id()};
  database_.query("UPDATE journal SET position = ?, stamp = ?", entry.position, entry.stamp).step();
  entry.changes = changes_->take();
  keeper_->append(entry);
  return true;
}

}  // namespace runnel::broker
