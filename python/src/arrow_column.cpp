#include "python/src/arrow_column.h"

#include "stream/base/errors.h"

namespace runnel::python {

ArrowColumn::ArrowColumn(const arrow::Schema& schema, const arrow::Array& array,
                         std::string_view name)
    : schema_{&schema},
      array_{&array},
      format_{schema.format == nullptr ? "" : schema.format},
      name_{name} {
  require(!format_.empty(), "it has no type");
  require(array.length >= 0 && array.offset >= 0 && array.length < INT64_MAX - array.offset,
          "its length or its offset is out of range");
  require(array.n_buffers <= 0 || array.buffers != nullptr, "a buffer is missing");
  require(format_ == "n" || array.null_count <= 0 ||
              (array.n_buffers > 0 && array.buffers[0] != nullptr),
          "it has nulls, and does not say where");
  require(array.n_children == schema.n_children &&
              (array.dictionary == nullptr) == (schema.dictionary == nullptr),
          "its data is not of its type");
  if (schema.dictionary != nullptr)
    dictionary_ = std::make_unique<ArrowColumn>(*schema.dictionary, *array.dictionary, name);
  add_children();
}

void ArrowColumn::add_children() {
  for (std::int64_t index = 0; index < schema_->n_children; ++index) {
    require(schema_->children != nullptr && schema_->children[index] != nullptr &&
                array_->children != nullptr && array_->children[index] != nullptr,
            "a field is missing");
    const arrow::Schema& schema = *schema_->children[index];
    const arrow::Array& array = *array_->children[index];
    children_.emplace_back(schema, array, name_.empty() ? name_of(schema) : name_)
        .require(format_ != "+s" || array.length >= array_->offset + array_->length,
                 "it has too few rows");
  }
}

const char* ArrowColumn::buffer(std::int64_t index) const {
  require(index < array_->n_buffers && array_->buffers[index] != nullptr, "a buffer is missing");
  return static_cast<const char*>(array_->buffers[index]);
}

template <class T>
T ArrowColumn::at(std::int64_t row) const {
  return format::load<T>(buffer(1) + (array_->offset + row) * sizeof(T));
}

bool ArrowColumn::is_null(std::int64_t row) const {
  if (format_ == "n") return true;
  // A union's first buffer has its types, and no validity.
  if (array_->null_count != 0 && array_->n_buffers > 0 && array_->buffers[0] != nullptr &&
      !format_.starts_with("+u")) {
    const std::int64_t bit = array_->offset + row;
    if ((static_cast<std::uint8_t>(buffer(0)[bit / 8]) >> (bit % 8) & 1) == 0) return true;
  }
  return dictionary_ && dictionary_->is_null(dictionary_row(row));
}

std::string_view ArrowColumn::bytes(std::int64_t row) const {
  if (is_null(row)) return absent;
  if (dictionary_) return dictionary_->bytes(dictionary_row(row));
  if (format_ == "z" || format_ == "u" || format_ == "Z" || format_ == "U") {
    const auto [first, end] = bounds(row, bound(array_->length));
    return first == end ? "" : std::string_view{buffer(2) + first, buffer(2) + end};
  }
  if (format_ == "vz" || format_ == "vu") return viewed(row);
  const auto width = format_.starts_with("w:") ? whole_number(format_.substr(2)) : std::nullopt;
  if (!width) throw wrong_type("binary or text");
  return *width == 0 ? "" : std::string_view{buffer(1) + (array_->offset + row) * *width, *width};
}

std::optional<std::uint32_t> ArrowColumn::partition(std::int64_t row) const {
  if (is_null(row)) return std::nullopt;
  if (dictionary_) return dictionary_->partition(dictionary_row(row));
  const std::int64_t number = plain_integer(row);
  if (number < 0 || number > UINT32_MAX)
    throw make_error(ErrorCode::out_of_range, "there is no partition {}", number);
  return static_cast<std::uint32_t>(number);
}

std::optional<Timestamp> ArrowColumn::time(std::int64_t row) const {
  if (is_null(row)) return std::nullopt;
  if (dictionary_) return dictionary_->time(dictionary_row(row));
  constexpr std::string_view units = "nums";
  // "tsu:" could be local time or UTC.
  if (!format_.starts_with("ts") || format_.size() <= 4 || units.find(format_[2]) >= units.size())
    throw wrong_type("timestamps with a time zone");
  auto time = at<std::int64_t>(row);
  for (std::size_t steps = units.find(format_[2]); steps > 0; --steps) {
    if (__builtin_mul_overflow(time, 1000, &time))
      throw Error{ErrorCode::invalid_argument,
                  "a timestamp must lie between the years 1678 and 2261"};
  }
  return Timestamp{std::chrono::nanoseconds{time}};
}

std::vector<Header> ArrowColumn::headers(std::int64_t row) const {
  if (is_null(row)) return {};
  if (dictionary_) return dictionary_->headers(dictionary_row(row));
  const auto refusal = [this] {
    return wrong_type("a map, or lists of structs with a name and a value");
  };
  const bool is_map = format_ == "+m";
  if ((format_ != "+l" && format_ != "+L" && !is_map) || children_.size() != 1) throw refusal();
  const ArrowColumn& pairs = children_[0];
  const auto [first, end] = bounds(row, pairs.array_->length);
  if (first == end) return {};
  if (pairs.format_ != "+s" || pairs.children_.size() != 2) throw refusal();
  // A map's keys come first, whatever its fields are called.
  const std::size_t names_at = !is_map && pairs.children_[0].field_name() == "value" ? 1 : 0;
  const ArrowColumn& names = pairs.children_[names_at];
  const ArrowColumn& values = pairs.children_[1 - names_at];
  if (!is_map && (values.field_name() != "value" ||
                  (names.field_name() != "name" && names.field_name() != "key")))
    throw refusal();
  std::vector<Header> found;
  for (std::int64_t index = first; index < end; ++index) {
    const std::int64_t place = pairs.array_->offset + index;
    if (pairs.is_null(index) || names.is_null(place))
      throw Error{ErrorCode::invalid_argument, "a header has no name"};
    found.push_back({names.bytes(place), values.bytes(place)});
  }
  return found;
}

std::int64_t ArrowColumn::bound(std::int64_t row) const {
  const bool is_large = format_ == "Z" || format_ == "U" || format_ == "+L";
  return is_large ? at<std::int64_t>(row) : at<std::int32_t>(row);
}

std::pair<std::int64_t, std::int64_t> ArrowColumn::bounds(std::int64_t row,
                                                          std::int64_t limit) const {
  const std::int64_t first = bound(row);
  const std::int64_t end = bound(row + 1);
  require(first >= 0 && first <= end && end <= limit, "its offsets fall, or lie outside its data");
  return {first, end};
}

std::int64_t ArrowColumn::plain_integer(std::int64_t row) const {
  if (format_ == "l" || format_ == "L") return at<std::int64_t>(row);
  if (format_ == "i") return at<std::int32_t>(row);
  if (format_ == "I") return at<std::uint32_t>(row);
  if (format_ == "s") return at<std::int16_t>(row);
  if (format_ == "S") return at<std::uint16_t>(row);
  if (format_ == "c") return at<std::int8_t>(row);
  if (format_ == "C") return at<std::uint8_t>(row);
  throw wrong_type("integers");
}

std::int64_t ArrowColumn::dictionary_row(std::int64_t row) const {
  const std::int64_t index = plain_integer(row);
  require(index >= 0 && index < dictionary_->array_->length,
          "an index lies outside its dictionary");
  return index;
}

std::string_view ArrowColumn::viewed(std::int64_t row) const {
  /// Up to 12 bytes are in the view itself, behind their size.
  struct View {
    std::uint32_t size;
    std::uint32_t prefix;
    std::uint32_t buffer;
    std::uint32_t start;
  };
  const auto view = at<View>(row);
  if (view.size <= 12)
    return {buffer(1) + (array_->offset + row) * sizeof(View) + sizeof view.size, view.size};
  // The bytes are in the buffers from the third on, and the last buffer has their sizes.
  const std::int64_t index = std::int64_t{view.buffer} + 2;
  const std::int64_t last = array_->n_buffers - 1;
  require(index < last &&
              std::int64_t{view.start} + view.size <=
                  format::load<std::int64_t>(buffer(last) + view.buffer * sizeof(std::int64_t)),
          "a view lies outside its data");
  return {buffer(index) + view.start, view.size};
}

Error ArrowColumn::malformed(std::string_view why) const {
  return make_error(ErrorCode::invalid_argument, "the {} is malformed: {}",
                    name_.empty() ? "table" : "column " + quote(name_), why);
}

nb::builtin_exception ArrowColumn::wrong_type(std::string_view wanted) const {
  return nb::type_error(fmt::format("the column {} must hold {}", quote(name_), wanted).c_str());
}

}  // namespace runnel::python
