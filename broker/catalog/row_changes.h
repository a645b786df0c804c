#pragma once

#include <map>

#include "broker/catalog/sqlite.h"

namespace runnel::broker {

/// The rows that a transaction puts and deletes, as bytes, in the form that docs/format.md gives.
/// It knows the tables as they were when it was made, and must be destroyed before its database.
/// Every failure is a CatalogFailure.
class RowChanges {
 public:
  explicit RowChanges(Database& database);
  RowChanges(const RowChanges&) = delete;
  RowChanges& operator=(const RowChanges&) = delete;
  ~RowChanges();

  void start_recording();
  [[nodiscard]] bool any() const { return !recorded_.empty() || has_failed_; }
  std::string take();
  void drop() { recorded_.clear(); }

  /// Makes the same changes in this database, which must be a copy of the one that recorded them.
  void replay(std::string_view changes);

 private:
  struct Table {
    std::vector<int> columns;
    std::vector<int> key_columns;
    const char* put_sql = nullptr;
    const char* delete_sql = nullptr;
  };

  void record(int operation, std::string_view name);
  std::string values_of(const std::vector<int>& columns, bool are_new);
  void bind_next(Query& query, int index, std::string_view& rest);
  std::string_view take_bytes(std::string_view& rest, std::size_t count);
  [[noreturn]] void fail_to_fit() const;

  Database& database_;
  std::map<std::string, Table, std::less<>> tables_;
  std::string recorded_;
  bool has_failed_ = false;
};

}  // namespace runnel::broker
