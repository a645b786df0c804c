#pragma once

#include <array>

#include "broker/catalog/sqlite.h"
#include "broker/common/sync_point.h"

namespace runnel::broker {

inline constexpr std::string_view catalog_file = "catalog.db";
inline constexpr std::string_view catalog_log_file = "catalog.db-wal";

/// How soon a write must be durable. Each level includes those before it.
enum class Sync : std::uint8_t {
  /// The write starts no sync, because it can be lost, or because its caller asks for one.
  none,
  /// A sync starts after this round. Only an answer that names the write's point waits for it.
  background,
  /// No client may learn of the write until it is durable.
  before_telling,
  /// The next commit() returns only once the write is durable, so the broker may then act on it.
  with_commit,
};

/// The database of the broker: its transaction, and what of it is durable. Writes gather in one
/// transaction until commit(). The SQL is in a class for each part's tables, which derives from
/// Table. Every failure is a CatalogFailure.
class Catalog {
 public:
  /// Opens the catalog, or makes an empty one. All that it holds is then durable.
  /// Messages name it `shown_path`, which for a copy is the original. Config explains
  /// `later_migrations`.
  Catalog(const std::filesystem::path& path, const std::string& vfs,
          const std::filesystem::path& shown_path, std::vector<std::string> later_migrations = {});

  /// The number of the last migration that it has had.
  [[nodiscard]] std::uint32_t version() const { return version_; }
  [[nodiscard]] std::uint32_t latest_version() const;
  /// Takes all migrations that it lacks, in one transaction, and commits. Until then only topics,
  /// flushes, segments and objects can be read.
  void migrate();
  /// Takes those up to `version`, and leaves the transaction open. It must have no keeper.
  void migrate_to(std::uint32_t version);
  bool has_table(const std::string& name);
  bool has_column(const std::string& table, const std::string& name);

  // Statements. `sql` must outlive the catalog, because its address names the prepared statement.

  template <class... Args>
  Query query(const char* sql, const Args&... args) {
    return database_.query(sql, args...);
  }
  /// The first column of each row.
  template <class T, class... Args>
  std::vector<T> column(const char* sql, const Args&... args) {
    std::vector<T> values;
    for (Query rows = query(sql, args...); rows.step();) values.push_back(rows.get<T>());
    return values;
  }
  /// The first two columns of each row.
  template <class First, class Second, class... Args>
  std::vector<std::pair<First, Second>> pairs(const char* sql, const Args&... args) {
    using Pair = std::pair<First, Second>;
    Query rows = query(sql, args...);
    return rows.all<Pair>(&Pair::first, &Pair::second);
  }
  /// Returns the point that an answer about this write must wait for.
  template <class... Args>
  SyncPoint write(Sync sync, const char* sql, const Args&... args) {
    const SyncPoint point = begin_write(sync);
    query(sql, args...).step();
    return point;
  }
  /// The same with Sync::with_commit.
  template <class... Args>
  SyncPoint write(const char* sql, const Args&... args) {
    return write(Sync::with_commit, sql, args...);
  }
  /// For a write that the caller then makes with query().
  SyncPoint begin_write(Sync sync);
  /// Makes a statement that was put together at run time outlive its use.
  const char* keep_sql(const std::string& sql) { return database_.keep_sql(sql); }
  [[noreturn]] void fail_as_damaged(std::string_view reason) const;

  // Transactions and durability.

  /// Raises all writes so far to the level `sync`. Returns the point of the last.
  SyncPoint require(Sync sync);
  /// The point of the last write that has at least the level `sync`.
  [[nodiscard]] SyncPoint last(Sync sync) const { return last_[static_cast<std::size_t>(sync)]; }
  /// The point up to which all writes are known to be durable.
  [[nodiscard]] SyncPoint synced() const { return synced_; }
  /// For one who has synced the log in the background.
  void note_synced(SyncPoint point) { synced_ = std::max(synced_, point); }
  void commit();
  /// Commits what has gathered, and leaves its sync to commit().
  void end_transaction();
  void roll_back();
  [[nodiscard]] bool is_committed() const;

  // The files. These need everything to be committed.

  Database& database() { return database_; }
  /// Reads all pages, and fails if any is damaged.
  void check_integrity();
  /// Gives free pages back to the disk, if most pages are free and that is quick. It commits.
  void shrink_if_sparse();
  /// Lets the log be folded into the database when the catalog closes.
  void close_cleanly() { database_.fold_log_on_close(true); }

  /// Makes transactions durable in the place of a sync, by putting them into a journal.
  class Keeper {
   public:
    virtual ~Keeper() = default;
    /// Runs just before a transaction commits. Returns false if that has changed nothing.
    virtual bool keep_changes() = 0;
    virtual void drop_changes() = 0;
    /// Throws CatalogFailure unless this broker still leads, as keep_changes() does too.
    virtual void confirm() = 0;
  };
  void keep_in(Keeper& keeper) { keeper_ = &keeper; }

 private:
  void prepare_schema();

  std::vector<std::string> later_migrations_;
  Database database_;
  Keeper* keeper_ = nullptr;
  std::uint32_t version_ = 0;
  /// One for each level of Sync.
  std::array<SyncPoint, 4> last_{};
  SyncPoint synced_{};
};

/// The base of a class that has the SQL for some tables. Such a class holds no state, so it can be
/// made wherever it is needed. Its writes are Sync::with_commit unless their comments name another
/// level.
class Table {
 public:
  explicit Table(Catalog& catalog) : catalog_{catalog} {}

 protected:
  /// A string is bound as text unless it goes through this.
  static std::span<const char> as_blob(const std::string& bytes) { return bytes; }

  Catalog& catalog_;  // NOLINT(readability-identifier-naming)
};

}  // namespace runnel::broker
