#include "broker/catalog/sqlite.h"

#include <runnel/units.h>
#include <sqlite3.h>

#include <climits>

#include "broker/catalog/checksummed_vfs.h"

namespace runnel::broker {
namespace {

// A broker that was just killed may hold its lock a moment longer.
constexpr int lock_wait_ms = 1000;
// A copy is synced in parts, because a broker's syncs on the same disk would wait behind one long
// one.
constexpr int copied_pages_per_sync = 4096;

template <class T>
std::span<char> bytes_of(T& object) {
  return {reinterpret_cast<char*>(&object), sizeof object};
}

ErrorCode code_for(int result) {
  switch (result & 0xff) {
    case SQLITE_FULL:
      return ErrorCode::disk_full;
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
    case SQLITE_ERROR:
      return ErrorCode::damaged;
    case SQLITE_BUSY:
      return ErrorCode::directory_in_use;
    default:
      return ErrorCode::io_error;
  }
}

}  // namespace

void Query::Reset::operator()(sqlite3_stmt* statement) const { sqlite3_reset(statement); }

bool Query::step() {
  const int result = sqlite3_step(statement_.get());
  if (result != SQLITE_ROW && result != SQLITE_DONE) database_.check(result);
  return result == SQLITE_ROW;
}

void Query::bind_integer(int index, std::int64_t value) {
  database_.check(sqlite3_bind_int64(statement_.get(), index, value));
}

void Query::bind_text(int index, std::string_view text) {
  database_.check(sqlite3_bind_text64(statement_.get(), index, text.empty() ? "" : text.data(),
                                      text.size(), SQLITE_TRANSIENT, SQLITE_UTF8));
}

void Query::bind_blob(int index, const void* data, std::size_t size) {
  database_.check(sqlite3_bind_blob64(statement_.get(), index, data, size, SQLITE_TRANSIENT));
}

std::int64_t Query::integer(int column) { return sqlite3_column_int64(statement_.get(), column); }

std::string_view Query::bytes(int column) {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
  return {data, static_cast<std::size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

void Database::Close::operator()(sqlite3* connection) const { sqlite3_close(connection); }
void Database::Close::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

Database::Database(const std::filesystem::path& path, const std::string& vfs,
                   std::filesystem::path shown_path)
    : path_{std::move(shown_path)} {
  sqlite3* connection = nullptr;
  const int result = sqlite3_open_v2(
      path.c_str(), &connection, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX,
      checksummed_vfs(vfs));
  connection_.reset(connection);
  check(result);
  check(sqlite3_busy_timeout(connection, lock_wait_ms));
  fold_log_on_close(false);
  // The room for each page's checksum is reserved only when a database is made.
  int reserved = page_checksum_bytes;
  check(sqlite3_file_control(connection, "main", SQLITE_FCNTL_RESERVE_BYTES, &reserved));
  sqlite3_wal_hook(
      connection,
      [](void* pages, sqlite3*, const char*, int count) {
        *static_cast<int*>(pages) = count;
        return SQLITE_OK;
      },
      &log_pages_);
}

void Database::script(const std::string& sql) {
  check(sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

sqlite3_stmt* Database::prepare(const char* sql) {
  auto& statement = statements_[sql];
  if (!statement) {
    sqlite3_stmt* prepared = nullptr;
    check(sqlite3_prepare_v3(connection_.get(), sql, -1, SQLITE_PREPARE_PERSISTENT, &prepared,
                             nullptr));
    statement.reset(prepared);
  }
  return statement.get();
}

bool Database::in_transaction() const { return sqlite3_get_autocommit(connection_.get()) == 0; }
std::int64_t Database::last_row_id() const { return sqlite3_last_insert_rowid(connection_.get()); }

sqlite3_file& Database::main_file() {
  sqlite3_file* file = nullptr;
  check(sqlite3_file_control(connection_.get(), "main", SQLITE_FCNTL_FILE_POINTER,
                             static_cast<void*>(&file)));
  return *file;
}

sqlite3_file& Database::log_file() {
  sqlite3_file* log = nullptr;
  check(sqlite3_file_control(connection_.get(), "main", SQLITE_FCNTL_JOURNAL_POINTER,
                             static_cast<void*>(&log)));
  if (log == nullptr || log->pMethods == nullptr) fail(ErrorCode::io_error, "it has no log");
  return *log;
}

// PRAGMA synchronous cannot do this: it cannot be changed once a transaction has shown that it
// needs a sync, and it never syncs for a transaction that changed nothing.
void Database::sync_log() {
  sqlite3_file& log = log_file();
  check(log.pMethods->xSync(&log, SQLITE_SYNC_NORMAL | SQLITE_SYNC_DATAONLY));
}

void Database::rewrite_log() {
  sqlite3_file& log = log_file();
  sqlite3_int64 size = 0;
  check(log.pMethods->xFileSize(&log, &size));
  std::vector<char> chunk(64_KiB);
  for (sqlite3_int64 at = 0; at < size; at += std::ssize(chunk)) {
    const auto bytes =
        std::span{chunk}.first(std::min<sqlite3_int64>(std::ssize(chunk), size - at));
    check(read_unchecked(log, bytes, at));
    check(write_unchanged(log, bytes, at));
  }
  // SQLite tells the log's length only at the next commit.
  int frames = 0;
  walk_log(INT_MAX, [&](const LogFrame& frame) {
    ++frames;
    if (frame.database_pages != 0) log_pages_ = frames;
    if (!is_sealed(frame.page, frame.page_index())) log_has_unsealed_pages_ = true;
  });
}

int Database::walk_log(int most, const std::function<void(const LogFrame&)>& visit) {
  sqlite3_file& log = log_file();
  LogHeader header{};
  check(read_unchecked(log, bytes_of(header), 0));
  LogFrame frame{.sum = header.sum};
  int count = 0;
  for (std::int64_t at = sizeof header; count < most; ++count, at += sizeof frame) {
    const RunningSum before = frame.sum;
    check(read_unchecked(log, bytes_of(frame), at));
    if (frame.page_number == 0 || frame.salt != header.salt || frame.sum != frame.sum_after(before))
      break;
    visit(frame);
  }
  return count;
}

void Database::scan_log(const std::function<void(const LogFrame&)>& visit) {
  if (walk_log(log_pages_, visit) < log_pages_) fail(ErrorCode::damaged, "its log is malformed");
}

std::int64_t Database::page_count() {
  int moved = 0;
  sqlite3_file_control(connection_.get(), "main", SQLITE_FCNTL_HAS_MOVED, &moved);
  if (moved != 0) fail(ErrorCode::damaged, "its file has been removed or replaced");
  Query count = query("PRAGMA page_count");
  count.step();
  return count.get<std::int64_t>();
}

void Database::read_file(std::int64_t first_page, std::span<char> pages) {
  check(read_unchecked(main_file(), pages, first_page * page_bytes));
}

void Database::fold_log_if_due(int log_pages) {
  if (log_pages_ >= log_pages) return fold_log();
  if (!log_has_unsealed_pages_ || std::exchange(tried_early_fold_, true)) return;
  // The log is synced before the fold, whose failure may be ignored below. A failed sync must never
  // be.
  sync_log();
  try {
    fold(SQLITE_CHECKPOINT_PASSIVE);
  } catch (const CatalogFailure& failure) {
    // On a full disk the broker must go on, so that it can be told to delete.
    if (failure.error().code() == ErrorCode::disk_full) return;
    throw;
  }
  fold_log();
}

void Database::fold_log() {
  if (!log_has_unsealed_pages_) return fold(SQLITE_CHECKPOINT_PASSIVE);
  // The log is cut to nothing, because a log that is only folded would be read again after a crash.
  fold(SQLITE_CHECKPOINT_TRUNCATE);
  sync_log();
  log_has_unsealed_pages_ = false;
  reserve_space(reserved_log_bytes_);
}

void Database::fold(int mode) {
  for (const auto& watcher : fold_watchers_) watcher();
  check(sqlite3_wal_checkpoint_v2(connection_.get(), "main", mode, nullptr, nullptr));
  log_pages_ = 0;
}

void Database::reserve_space(std::uint64_t bytes) {
  reserved_log_bytes_ = bytes;
  int chunk = 64_KiB;
  auto size = static_cast<sqlite3_int64>(bytes);
  sqlite3_file& log = log_file();
  log.pMethods->xFileControl(&log, SQLITE_FCNTL_CHUNK_SIZE, &chunk);
  log.pMethods->xFileControl(&log, SQLITE_FCNTL_SIZE_HINT, &size);
  chunk = 0;
  log.pMethods->xFileControl(&log, SQLITE_FCNTL_CHUNK_SIZE, &chunk);
}

void Database::copy_to(const std::filesystem::path& path) {
  try {
    Database copy{path, "", path};
    copy.script(
        "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;");
    copy.fold_log_on_close(true);
    sqlite3_backup* const backup =
        sqlite3_backup_init(copy.connection_.get(), "main", connection_.get(), "main");
    if (backup == nullptr) copy.check(sqlite3_errcode(copy.connection_.get()));
    sqlite3_file& file = copy.main_file();
    int result = SQLITE_OK;
    while (result == SQLITE_OK) {
      result = sqlite3_backup_step(backup, copied_pages_per_sync);
      if (result == SQLITE_OK) result = file.pMethods->xSync(&file, SQLITE_SYNC_NORMAL);
    }
    copy.check(sqlite3_backup_finish(backup));
    if (result != SQLITE_DONE) copy.check(result);
  } catch (const CatalogFailure& failure) {
    std::error_code ignored;
    std::filesystem::remove(path, ignored);
    throw Error{failure.error()};
  }
}

void Database::fold_log_on_close(bool enabled) {
  check(sqlite3_db_config(connection_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, enabled ? 0 : 1,
                          nullptr));
}

void Database::check(int result) const {
  if (result == SQLITE_OK) return;
  const bool explained = connection_ && sqlite3_errcode(connection_.get()) == result;
  fail(code_for(result), explained ? sqlite3_errmsg(connection_.get()) : sqlite3_errstr(result));
}

void Database::fail(ErrorCode code, std::string_view reason) const {
  throw CatalogFailure{
      make_error(code, "cannot use the catalog {}: {}", quote(path_.native()), reason)};
}

}  // namespace runnel::broker
