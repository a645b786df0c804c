#include "broker/catalog/catalog.h"

#include <fmt/format.h>

#include <algorithm>

#include "broker/catalog/schema.h"

namespace runnel::broker {
namespace {

constexpr std::int64_t application_id = 0x524e4c43;  // "RNLC"

// VACUUM holds up the broker for as long as it takes to copy the pages in use.
constexpr std::int64_t most_pages_to_shrink = 16'384;
constexpr std::int64_t pages_copied_in_no_time = 1024;

}  // namespace

Catalog::Catalog(const std::filesystem::path& path, const std::string& vfs,
                 const std::filesystem::path& shown_path, std::vector<std::string> later_migrations)
    : later_migrations_{std::move(later_migrations)}, database_{path, vfs, shown_path} {
  // Exclusive mode needs no shared-memory file, and does not depend on locks that the closing of
  // some other descriptor in the process would drop. With NORMAL, SQLite syncs only when it folds
  // the log, and commit() makes all other syncs.
  database_.script(fmt::format(
      "PRAGMA locking_mode = EXCLUSIVE; PRAGMA page_size = {}; PRAGMA synchronous = NORMAL;",
      page_bytes));
  prepare_schema();
  // The log may hold a commit that was reported as failed, or never answered, and is not durable.
  database_.rewrite_log();
  database_.sync_log();
}

void Catalog::prepare_schema() {
  const auto number = [&](const char* sql) { return column<std::int64_t>(sql).at(0); };
  if (number("SELECT count(*) FROM sqlite_master") == 0) {
    database_.script(fmt::format(
        "PRAGMA journal_mode = WAL; BEGIN; {} PRAGMA application_id = {}; PRAGMA user_version = 1;"
        "COMMIT;",
        migrations().front().sql, application_id));
    database_.fold_log();
  }
  if (number("PRAGMA application_id") != application_id)
    fail_as_damaged("it is not a Runnel catalog");
  const std::int64_t version = number("PRAGMA user_version");
  if (version < 1 || version > latest_version()) {
    database_.fail(
        ErrorCode::unsupported_version,
        fmt::format("it has format version {}, and this Runnel reads up to {}; upgrade Runnel",
                    version, latest_version()));
  }
  version_ = static_cast<std::uint32_t>(version);
  // The checksums cover only pages of this size.
  if (number("PRAGMA page_size") != page_bytes) fail_as_damaged("its pages have the wrong size");
  database_.script("PRAGMA journal_mode = WAL; SELECT count(*) FROM host;");
}

std::uint32_t Catalog::latest_version() const {
  return static_cast<std::uint32_t>(migrations().size() + later_migrations_.size());
}

void Catalog::migrate() {
  if (version_ == latest_version()) return;
  migrate_to(latest_version());
  commit();
}

void Catalog::migrate_to(std::uint32_t version) {
  begin_write(Sync::with_commit);
  for (; version_ < version; ++version_) {
    const Migration step =
        version_ < migrations().size()
            ? migrations()[version_]
            : Migration{.sql = later_migrations_.at(version_ - migrations().size()).c_str()};
    database_.script(step.sql);
    if (step.code != nullptr) step.code(*this);
  }
  database_.script(fmt::format("PRAGMA user_version = {}", version));
}

bool Catalog::has_table(const std::string& name) {
  return !column<int>("SELECT 1 FROM sqlite_master WHERE name = ?", name).empty();
}

bool Catalog::has_column(const std::string& table, const std::string& name) {
  return !column<int>("SELECT 1 FROM pragma_table_info(?) WHERE name = ?", table, name).empty();
}

void Catalog::fail_as_damaged(std::string_view reason) const {
  database_.fail(ErrorCode::damaged, reason);
}

SyncPoint Catalog::begin_write(Sync sync) {
  if (!database_.in_transaction()) query("BEGIN").step();
  last_[0] = SyncPoint{raw(last_[0]) + 1};
  return sync == Sync::none ? SyncPoint{} : require(sync);
}

SyncPoint Catalog::require(Sync sync) {
  const SyncPoint point = last(Sync::none);
  std::fill_n(last_.begin(), static_cast<std::size_t>(sync) + 1, point);
  return point;
}

bool Catalog::is_committed() const {
  return !database_.in_transaction() && last(Sync::with_commit) <= synced_;
}

void Catalog::end_transaction() {
  if (keeper_ != nullptr) keeper_->keep_changes();
  if (database_.in_transaction()) query("COMMIT").step();
}

void Catalog::roll_back() {
  if (keeper_ != nullptr) keeper_->drop_changes();
  if (database_.in_transaction()) query("ROLLBACK").step();
}

void Catalog::commit() {
  if (keeper_ != nullptr) {
    // Even an answer that changes nothing must not come from a deposed leader.
    if (!keeper_->keep_changes()) keeper_->confirm();
    note_synced(last(Sync::none));
  }
  end_transaction();
  if (last(Sync::with_commit) > synced_) {
    database_.sync_log();
    note_synced(last(Sync::none));
  }
}

void Catalog::check_integrity() {
  const std::string verdict = column<std::string>("PRAGMA integrity_check(1)").at(0);
  if (verdict != "ok")
    fail_as_damaged("it is damaged: " + escape(verdict.substr(verdict.rfind('\n') + 1)));
}

void Catalog::shrink_if_sparse() {
  const auto free = column<std::int64_t>("PRAGMA freelist_count").at(0);
  const std::int64_t used = column<std::int64_t>("PRAGMA page_count").at(0) - free;
  if (used > most_pages_to_shrink || free < (used < pages_copied_in_no_time ? used : 4 * used))
    return;
  commit();
  try {
    database_.script("PRAGMA temp_store = MEMORY; VACUUM");
  } catch (const CatalogFailure& failure) {
    // A VACUUM that fails has changed nothing, so the catalog can serve as it is.
    const ErrorCode code = failure.error().code();
    if (code == ErrorCode::damaged || code == ErrorCode::disk_full) return;
    throw;
  }
  database_.fold_log();
}

}  // namespace runnel::broker
