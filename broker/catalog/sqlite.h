#pragma once

#include <runnel/format/ids.h>

#include <cstring>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "broker/catalog/catalog_pages.h"
#include "stream/base/errors.h"

struct sqlite3;
struct sqlite3_file;  // NOLINT(readability-identifier-naming)
struct sqlite3_stmt;

namespace runnel::broker {

/// The catalog failed, and what is in memory can no longer be trusted to match it. This is not an
/// Error, so that no handler takes it for the refusal of one request.
class CatalogFailure : public std::exception {
 public:
  // NOLINTNEXTLINE(bugprone-throw-keyword-missing): the Error is kept, to be passed on.
  explicit CatalogFailure(Error error) : error_{std::move(error)} {}
  [[nodiscard]] const Error& error() const { return error_; }
  [[nodiscard]] const char* what() const noexcept override { return error_.what(); }

 private:
  Error error_;
};

class Database;

/// A duration is stored as its count, in the unit of its type.
template <class T>
concept IsDuration = std::is_same_v<T, std::chrono::duration<typename T::rep, typename T::period>>;

/// One run of a prepared statement.
class Query {
 public:
  Query(Database& database, sqlite3_stmt* statement) : database_{database}, statement_{statement} {}

  /// Moves to the next row, if there is one.
  bool step();

  /// Reads the row's columns, in order, into `fields`.
  template <class... Fields>
  void read(Fields&... fields) {
    int column = 0;
    (read_column(column++, fields), ...);
  }

  /// Reads the next row's columns, in order, into those members of a new Row.
  template <class Row, class... Members>
  std::optional<Row> next(Members... members) {
    if (!step()) return std::nullopt;
    Row row{};
    read(row.*members...);
    return row;
  }
  /// The same for all rows that are left.
  template <class Row, class... Members>
  std::vector<Row> all(Members... members) {
    std::vector<Row> rows;
    while (step()) {
      Row& row = rows.emplace_back();
      read(row.*members...);
    }
    return rows;
  }

  template <class T>
  T get(int column = 0) {
    T value{};
    read_column(column, value);
    return value;
  }

  template <class T>
  void bind(int index, const T& value) {
    if constexpr (std::is_same_v<T, Timestamp>) {
      bind_integer(index, value.time_since_epoch().count());
    } else if constexpr (IsDuration<T>) {
      bind_integer(index, value.count());
    } else if constexpr (std::is_same_v<T, Uuid>) {
      bind_blob(index, value.bytes.data(), value.bytes.size());
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      bind_text(index, value);
    } else if constexpr (std::is_scalar_v<T>) {
      bind_integer(index, static_cast<std::int64_t>(value));
    } else {
      bind_blob(index, value.data(), value.size() * sizeof(typename T::value_type));
    }
  }

 private:
  struct Reset {
    void operator()(sqlite3_stmt* statement) const;
  };

  template <class T>
  void read_column(int column, T& field) {
    if constexpr (std::is_same_v<T, Timestamp>) {
      field = Timestamp{std::chrono::nanoseconds{integer(column)}};
    } else if constexpr (IsDuration<T>) {
      field = T{integer(column)};
    } else if constexpr (std::is_same_v<T, Uuid>) {
      bytes(column).copy(reinterpret_cast<char*>(field.bytes.data()), field.bytes.size());
    } else if constexpr (std::is_scalar_v<T>) {
      field = static_cast<T>(integer(column));
    } else {
      const std::string_view stored = bytes(column);
      field.resize(stored.size() / sizeof(typename T::value_type));
      stored.copy(reinterpret_cast<char*>(field.data()),
                  field.size() * sizeof(typename T::value_type));
    }
  }

  void bind_integer(int index, std::int64_t value);
  void bind_text(int index, std::string_view text);
  void bind_blob(int index, const void* data, std::size_t size);
  std::int64_t integer(int column);
  std::string_view bytes(int column);

  Database& database_;
  std::unique_ptr<sqlite3_stmt, Reset> statement_;
};

/// One SQLite connection. Every failure is a CatalogFailure.
class Database {
 public:
  /// An empty `vfs` is SQLite's default. Messages give the database's name as `shown_path`.
  Database(const std::filesystem::path& path, const std::string& vfs,
           std::filesystem::path shown_path);

  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;

  /// Runs statements that are needed once.
  void script(const std::string& sql);

  /// `sql` must outlive this: its address is the key of the prepared statement.
  template <class... Args>
  Query query(const char* sql, const Args&... args) {
    Query result{*this, prepare(sql)};
    [[maybe_unused]] int index = 0;
    (result.bind(++index, args), ...);
    return result;
  }

  /// Gives a lasting address to a statement that was put together at run time.
  const char* keep_sql(const std::string& sql) { return made_sql_.insert(sql).first->c_str(); }

  [[nodiscard]] sqlite3* connection() const { return connection_.get(); }
  [[nodiscard]] bool in_transaction() const;
  [[nodiscard]] std::int64_t last_row_id() const;
  /// Syncs the write-ahead log, whether or not anything was just written to it.
  void sync_log();
  /// Reads the log that was there at opening, and writes it over itself. After a failed sync the
  /// kernel marks the log's pages as clean, so a later sync would otherwise skip them.
  void rewrite_log();
  /// Folds the log into the database if it has grown long. SQLite would do that by itself, but
  /// would swallow a failed sync.
  void fold_log_if_due(int log_pages);
  void fold_log();
  /// Takes disk space for the log ahead of time, if there is any, so that commits go on working
  /// when something else has filled the disk.
  void reserve_space(std::uint64_t bytes);
  void limit_cache(int pages) { script(fmt::format("PRAGMA cache_size = {}", pages)); }
  /// Copies what is committed into a new file, whose last part is not synced. It fails with a plain
  /// Error.
  void copy_to(const std::filesystem::path& path);
  /// Sets whether closing folds the log into the database. It is off at first, because folding
  /// after a failure would destroy the evidence of damage.
  void fold_log_on_close(bool enabled);

  // The files as they are, for CatalogImage.
  /// Fails if the database's file is no longer under its name.
  std::int64_t page_count();
  void read_file(std::int64_t first_page, std::span<char> pages);
  /// Visits the log's committed frames, oldest first. Everything must be committed.
  void scan_log(const std::function<void(const LogFrame&)>& visit);
  /// Each is called before the log is folded into the database.
  using FoldWatchers = std::list<std::function<void()>>;
  FoldWatchers& fold_watchers() { return fold_watchers_; }

  void check(int result) const;
  [[noreturn]] void fail(ErrorCode code, std::string_view reason) const;

 private:
  struct Close {
    void operator()(sqlite3* connection) const;
    void operator()(sqlite3_stmt* statement) const;
  };
  sqlite3_stmt* prepare(const char* sql);
  sqlite3_file& main_file();
  sqlite3_file& log_file();
  /// Visits up to `most` frames, as far as their sums hold, and returns how many there were.
  int walk_log(int most, const std::function<void(const LogFrame&)>& visit);
  void fold(int mode);

  std::filesystem::path path_;
  /// The committed frames that are not folded yet.
  int log_pages_ = 0;
  /// Version 0.1.0 left logs whose pages have no checksums. They would spoil the database if
  /// another program folded them.
  bool log_has_unsealed_pages_ = false;
  bool tried_early_fold_ = false;
  std::uint64_t reserved_log_bytes_ = 0;
  FoldWatchers fold_watchers_;
  std::set<std::string> made_sql_;
  std::unique_ptr<sqlite3, Close> connection_;
  std::unordered_map<const char*, std::unique_ptr<sqlite3_stmt, Close>> statements_;
};

}  // namespace runnel::broker
