#include "broker/catalog/row_changes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <runnel/format/record.h>
#include <sqlite3.h>

namespace runnel::broker {
namespace {

constexpr char put_row = '+';
constexpr char delete_row = '-';

template <class Number>
void append_number(std::string& bytes, Number number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

}  // namespace

RowChanges::RowChanges(Database& database) : database_{database} {
  std::map<std::string, std::vector<std::string>> conditions;
  for (Query rows = database_.query(
           "SELECT t.name, c.cid, c.name, c.pk > 0 FROM sqlite_master t, pragma_table_info(t.name) "
           "c WHERE t.type = 'table' ORDER BY c.cid");
       rows.step();) {
    const auto name = rows.get<std::string>(0);
    tables_[name].columns.push_back(rows.get<int>(1));
    if (!rows.get<bool>(3)) continue;
    tables_[name].key_columns.push_back(rows.get<int>(1));
    conditions[name].push_back(rows.get<std::string>(2) + " = ?");
  }
  for (auto& [name, table] : tables_) {
    table.put_sql = database_.keep_sql(
        fmt::format("REPLACE INTO {} VALUES ({})", name,
                    fmt::join(std::vector<char>(table.columns.size(), '?'), ", ")));
    table.delete_sql = database_.keep_sql(fmt::format("DELETE FROM {} WHERE {} RETURNING 1", name,
                                                      fmt::join(conditions[name], " AND ")));
  }
}

RowChanges::~RowChanges() { sqlite3_preupdate_hook(database_.connection(), nullptr, nullptr); }

// SQLite's session extension does this too, but prepares statements for each table of each
// transaction, which takes longer than all the rest of a small commit.
void RowChanges::start_recording() {
  sqlite3_preupdate_hook(
      database_.connection(),
      [](void* self, sqlite3*, int operation, const char* schema, const char* table, sqlite3_int64,
         sqlite3_int64) {
        if (std::string_view{schema} == "main")
          static_cast<RowChanges*>(self)->record(operation, table);
      },
      this);
}

void RowChanges::record(int operation, std::string_view name) {
  const auto found = tables_.find(name);
  // No copy could tell which row of a table with no primary key is meant.
  if (found == tables_.end() || found->second.key_columns.empty()) {
    has_failed_ = true;
    return;
  }
  const Table& table = found->second;
  const auto add = [&](char kind, const std::string& values) {
    recorded_.append(1, kind).append(name).append(1, '\0').append(values);
  };
  if (operation != SQLITE_INSERT) {
    const std::string old_key = values_of(table.key_columns, false);
    if (operation == SQLITE_DELETE || old_key != values_of(table.key_columns, true))
      add(delete_row, old_key);
  }
  if (operation != SQLITE_DELETE) add(put_row, values_of(table.columns, true));
}

std::string RowChanges::values_of(const std::vector<int>& columns, bool are_new) {
  const auto get = are_new ? sqlite3_preupdate_new : sqlite3_preupdate_old;
  std::string bytes;
  for (const int column : columns) {
    sqlite3_value* value = nullptr;
    if (get(database_.connection(), column, &value) != SQLITE_OK) has_failed_ = true;
    const int type = value == nullptr ? SQLITE_NULL : sqlite3_value_type(value);
    bytes += static_cast<char>(type);
    if (type == SQLITE_FLOAT) has_failed_ = true;
    if (type == SQLITE_INTEGER) append_number(bytes, sqlite3_value_int64(value));
    if (type != SQLITE_TEXT && type != SQLITE_BLOB) continue;
    const auto* const data = static_cast<const char*>(sqlite3_value_blob(value));
    const auto size = static_cast<std::uint32_t>(sqlite3_value_bytes(value));
    append_number(bytes, size);
    bytes.append(std::string_view{data, size});
  }
  return bytes;
}

std::string RowChanges::take() {
  if (has_failed_) database_.fail(ErrorCode::internal, "a change could not be recorded");
  return std::exchange(recorded_, {});
}

void RowChanges::replay(std::string_view changes) {
  while (!changes.empty()) {
    const bool is_put = take_bytes(changes, 1)[0] == put_row;
    const auto found = tables_.find(take_bytes(changes, changes.find('\0')));
    if (found == tables_.end()) fail_to_fit();
    changes.remove_prefix(1);
    const Table& table = found->second;
    Query query = database_.query(is_put ? table.put_sql : table.delete_sql);
    for (int index = 0; index < std::ssize(is_put ? table.columns : table.key_columns); ++index)
      bind_next(query, index + 1, changes);
    if (!query.step() && !is_put) fail_to_fit();
  }
}

void RowChanges::bind_next(Query& query, int index, std::string_view& rest) {
  const char type = take_bytes(rest, 1)[0];
  if (type == SQLITE_NULL) {
    query.bind(index, std::span<const char>{});
  } else if (type == SQLITE_INTEGER) {
    query.bind(index, format::load<std::int64_t>(take_bytes(rest, 8).data()));
  } else if (const std::string_view bytes =
                 take_bytes(rest, format::load<std::uint32_t>(take_bytes(rest, 4).data()));
             type == SQLITE_TEXT) {
    query.bind(index, bytes);
  } else {
    query.bind(index, std::span{bytes});
  }
}

std::string_view RowChanges::take_bytes(std::string_view& rest, std::size_t count) {
  if (count > rest.size()) fail_to_fit();
  return std::exchange(rest, rest.substr(count)).substr(0, count);
}

void RowChanges::fail_to_fit() const {
  database_.fail(ErrorCode::damaged, "it does not fit the journal");
}

}  // namespace runnel::broker
