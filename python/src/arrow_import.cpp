#include <set>

#include "python/src/arrow.h"
#include "python/src/arrow_column.h"
#include "stream/base/errors.h"

namespace runnel::python {
namespace {

// Any other column would be dropped unnoticed.
void check_columns(const arrow::Schema& table) {
  constexpr std::array<std::string_view, 8> known{
      "value", "key", "timestamp", "headers", "partition", "topic", "offset", "__index_level_0__"};
  const bool has_columns = table.format != nullptr && std::string_view{table.format} == "+s" &&
                           table.children != nullptr;
  std::set<std::string_view> names;
  for (std::int64_t index = 0; has_columns && index < table.n_children; ++index) {
    const arrow::Schema* const column = table.children[index];
    const std::string_view name = column == nullptr ? "" : ArrowColumn::name_of(*column);
    if (name.empty()) throw make_error(ErrorCode::invalid_argument, "column {} has no name", index);
    if (!names.insert(name).second)
      throw make_error(ErrorCode::invalid_argument, "the table has two columns {}", quote(name));
    if (std::ranges::count(known, name) > 0) continue;
    throw make_error(ErrorCode::invalid_argument,
                     "the column {} has no place in a record: the columns are value, key, "
                     "timestamp, headers and partition",
                     quote(name));
  }
  if (!names.contains("value"))
    throw Error{ErrorCode::invalid_argument, "the table needs a column 'value'"};
}

}  // namespace

ArrowTable::ArrowTable(nb::handle source) {
  if (!nb::hasattr(source, "__arrow_c_stream__"))
    throw nb::type_error(
        "a table needs __arrow_c_stream__, as those of pyarrow, Polars, pandas and DuckDB have");
  const nb::object capsule = source.attr("__arrow_c_stream__")();
  auto* const stream =
      static_cast<arrow::Stream*>(PyCapsule_GetPointer(capsule.ptr(), "arrow_array_stream"));
  if (stream == nullptr) throw nb::python_error{};
  if (stream->release == nullptr)
    throw Error{ErrorCode::invalid_argument, "the table's stream has been read already"};
  // The other library's threads may need the GIL meanwhile.
  const auto run = [stream](const auto& step) {
    if (without_gil(step) == 0) return;
    const char* const why = stream->get_last_error(stream);
    throw make_error(ErrorCode::invalid_argument, "cannot read the table: {}",
                     why != nullptr ? why : "no cause is given");
  };
  run([&] { return stream->get_schema(stream, &schema_); });
  check_columns(schema_);
  while (true) {
    arrow::Array& chunk = chunks_.emplace_back();
    run([&] { return stream->get_next(stream, &chunk); });
    if (chunk.release == nullptr) return;
    add_rows(chunk);
    check_signals();
  }
}

void ArrowTable::add_rows(const arrow::Array& chunk) {
  const ArrowColumn table{schema_, chunk, ""};
  const std::size_t first = records_.size();
  // The columns hold something under a null row, which is no data.
  for (std::int64_t row = 0; row < chunk.length; ++row) {
    if (table.is_null(row))
      throw make_error(ErrorCode::invalid_argument, "row {} is null", first + row);
  }
  records_.resize(first + chunk.length);
  const std::span rows = std::span{records_}.subspan(first);
  for (const ArrowColumn& column : table.fields()) {
    const auto fill = [&](std::string_view wanted, const auto& set) {
      if (column.field_name() != wanted) return;
      for (std::int64_t row = 0; row < chunk.length; ++row) set(rows[row], chunk.offset + row);
    };
    fill("value", [&](Record& record, std::int64_t row) { record.value = column.bytes(row); });
    fill("timestamp",
         [&](Record& record, std::int64_t row) { record.timestamp = column.time(row); });
    fill("partition",
         [&](Record& record, std::int64_t row) { record.partition = column.partition(row); });
    fill("key", [&](Record& record, std::int64_t row) {
      if (const std::string_view key = column.bytes(row); !is_absent(key)) record.key = key;
    });
    fill("headers", [&](Record& record, std::int64_t row) {
      if (auto headers = column.headers(row); !headers.empty())
        record.headers = headers_.emplace_back(std::move(headers));
    });
  }
  for (std::size_t row = first; row < records_.size(); ++row) {
    if (is_absent(records_[row].value) && !records_[row].key)
      throw make_error(ErrorCode::invalid_argument,
                       "row {} has no value, and only one with a key can be a tombstone", row);
  }
}

}  // namespace runnel::python
