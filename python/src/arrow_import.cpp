#include <set>

#include "python/src/arrow.h"
#include "stream/base/errors.h"

namespace runnel::python {
namespace {

/// One column of one chunk. Its rows count from the array's own offset.
class ArrowColumn {
 public:
  ArrowColumn(const arrow::Schema& schema, const arrow::Array& array, std::string_view name)
      : schema_{&schema}, array_{&array}, format_{schema.format}, name_{name} {}

  [[nodiscard]] bool is_null(std::int64_t row) const {
    if (format_ == "n") return true;
    if (array_->null_count == 0 || array_->buffers[0] == nullptr) return false;
    const std::int64_t bit = array_->offset + row;
    return (static_cast<const std::uint8_t*>(array_->buffers[0])[bit / 8] >> (bit % 8) & 1) == 0;
  }

  [[nodiscard]] std::string_view bytes(std::int64_t row) const {
    if (is_null(row)) return absent;
    if (schema_->dictionary != nullptr)
      return ArrowColumn{*schema_->dictionary, *array_->dictionary, name_}.bytes(
          plain_integer(row));
    if (format_ == "z" || format_ == "u" || format_ == "Z" || format_ == "U") {
      const auto [first, end] = bounds(row, format_ == "Z" || format_ == "U");
      return first == end ? "" : std::string_view{buffer(2) + first, buffer(2) + end};
    }
    if (format_ == "vz" || format_ == "vu") return viewed(row);
    if (!format_.starts_with("w:")) throw wrong_type("binary or text");
    const std::size_t width = whole_number(format_.substr(2)).value_or(0);
    return {buffer(1) + (array_->offset + row) * width, width};
  }

  [[nodiscard]] std::optional<std::uint32_t> partition(std::int64_t row) const {
    if (is_null(row)) return std::nullopt;
    if (schema_->dictionary != nullptr) throw wrong_type("integers");
    const std::int64_t number = plain_integer(row);
    if (number < 0 || number > UINT32_MAX)
      throw make_error(ErrorCode::out_of_range, "there is no partition {}", number);
    return static_cast<std::uint32_t>(number);
  }

  [[nodiscard]] std::optional<Timestamp> time(std::int64_t row) const {
    if (is_null(row)) return std::nullopt;
    // "tsu:" could be local time or UTC.
    if (!format_.starts_with("ts") || format_.size() <= 4)
      throw wrong_type("timestamps with a time zone");
    auto time = at<std::int64_t>(row);
    for (std::size_t steps = std::string_view{"nums"}.find(format_[2]); steps > 0; --steps) {
      if (__builtin_mul_overflow(time, 1000, &time))
        throw Error{ErrorCode::invalid_argument,
                    "a timestamp must lie between the years 1678 and 2261"};
    }
    return Timestamp{std::chrono::nanoseconds{time}};
  }

  /// From a list or a map of pairs.
  [[nodiscard]] std::vector<Header> headers(std::int64_t row) const {
    if (is_null(row)) return {};
    const auto refusal = [this] {
      return wrong_type("a map, or lists of structs with a name and a value");
    };
    if (format_ != "+l" && format_ != "+L" && format_ != "+m") throw refusal();
    const auto [first, end] = bounds(row, format_ == "+L");
    if (first == end) return {};
    const ArrowColumn pairs = child(0);
    if (pairs.format_ != "+s" || pairs.schema_->n_children != 2) throw refusal();
    const auto field = [&](int index) {
      const char* const name = pairs.schema_->children[index]->name;
      return std::string_view{name == nullptr ? "" : name};
    };
    const int names = field(0) == "value" ? 1 : 0;
    if (format_ != "+m" &&
        (field(1 - names) != "value" || (field(names) != "name" && field(names) != "key")))
      throw refusal();
    std::vector<Header> found;
    for (std::int64_t index = first; index < end; ++index) {
      const std::int64_t place = pairs.array_->offset + index;
      found.push_back({pairs.child(names).bytes(place), pairs.child(1 - names).bytes(place)});
      if (pairs.is_null(index) || is_absent(found.back().name))
        throw Error{ErrorCode::invalid_argument, "a header has no name"};
    }
    return found;
  }

 private:
  [[nodiscard]] const char* buffer(std::int64_t index) const {
    return static_cast<const char*>(array_->buffers[index]);
  }
  [[nodiscard]] ArrowColumn child(int index) const {
    return {*schema_->children[index], *array_->children[index], name_};
  }

  template <class T>
  [[nodiscard]] T at(std::int64_t row) const {
    return format::load<T>(buffer(1) + (array_->offset + row) * sizeof(T));
  }

  [[nodiscard]] std::pair<std::int64_t, std::int64_t> bounds(std::int64_t row,
                                                             bool are_large) const {
    if (are_large) return {at<std::int64_t>(row), at<std::int64_t>(row + 1)};
    return {at<std::int32_t>(row), at<std::int32_t>(row + 1)};
  }

  [[nodiscard]] std::int64_t plain_integer(std::int64_t row) const {
    if (format_ == "l" || format_ == "L") return at<std::int64_t>(row);
    if (format_ == "i") return at<std::int32_t>(row);
    if (format_ == "I") return at<std::uint32_t>(row);
    if (format_ == "s") return at<std::int16_t>(row);
    if (format_ == "S") return at<std::uint16_t>(row);
    if (format_ == "c") return at<std::int8_t>(row);
    if (format_ == "C") return at<std::uint8_t>(row);
    throw wrong_type("integers");
  }

  // Four numbers: the size, and then either the bytes themselves, or their start, buffer and place.
  [[nodiscard]] std::string_view viewed(std::int64_t row) const {
    using View = std::array<std::uint32_t, 4>;
    const auto view = at<View>(row);
    if (view[0] <= 12)
      return {buffer(1) + (array_->offset + row) * sizeof(View) + sizeof view[0], view[0]};
    return {buffer(2 + view[2]) + view[3], view[0]};
  }

  [[nodiscard]] nb::builtin_exception wrong_type(std::string_view wanted) const {
    return nb::type_error(fmt::format("the column {} must hold {}", quote(name_), wanted).c_str());
  }

  const arrow::Schema* schema_;
  const arrow::Array* array_;
  std::string_view format_;
  std::string_view name_;
};

// Any other column would be dropped unnoticed.
void check_columns(const arrow::Schema& table) {
  constexpr std::array<std::string_view, 8> known{
      "value", "key", "timestamp", "headers", "partition", "topic", "offset", "__index_level_0__"};
  std::set<std::string_view> names;
  for (std::int64_t index = 0; std::string_view{table.format} == "+s" && index < table.n_children;
       ++index) {
    const std::string_view name = table.children[index]->name;
    if (std::ranges::count(known, name) > 0 && names.insert(name).second) continue;
    throw make_error(ErrorCode::invalid_argument,
                     "the column {} has no place in a record: the columns are value, key, "
                     "timestamp, headers and partition, each once",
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
  const std::size_t first = records_.size();
  records_.resize(first + chunk.length);
  const std::span rows = std::span{records_}.subspan(first);
  for (std::int64_t index = 0; index < schema_.n_children; ++index) {
    const std::string_view name = schema_.children[index]->name;
    const ArrowColumn column{*schema_.children[index], *chunk.children[index], name};
    const auto fill = [&](std::string_view wanted, const auto& set) {
      if (name != wanted) return;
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
