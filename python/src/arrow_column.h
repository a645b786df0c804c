#pragma once

#include <runnel/error.h>
#include <runnel/format/record.h>

#include <vector>

#include "python/src/arrow_abi.h"
#include "python/src/blocking.h"

namespace runnel::python {

/// One array of a chunk, with its schema. Its rows count from the array's own offset. It refuses
/// all that contradicts itself, but must trust that a buffer is as long as the array implies.
class ArrowColumn {
 public:
  /// Checks the shape of the array and of all that it holds. `name` is for errors.
  ArrowColumn(const arrow::Schema& schema, const arrow::Array& array, std::string_view name);

  [[nodiscard]] bool is_null(std::int64_t row) const;
  [[nodiscard]] std::string_view bytes(std::int64_t row) const;
  [[nodiscard]] std::optional<std::uint32_t> partition(std::int64_t row) const;
  [[nodiscard]] std::optional<Timestamp> time(std::int64_t row) const;
  /// From a list or a map of pairs.
  [[nodiscard]] std::vector<Header> headers(std::int64_t row) const;

  /// For a struct. A field's rows count from the start of its parent, before the parent's offset.
  [[nodiscard]] const std::vector<ArrowColumn>& fields() const { return children_; }
  [[nodiscard]] std::string_view field_name() const { return name_of(*schema_); }
  static std::string_view name_of(const arrow::Schema& schema) {
    return schema.name == nullptr ? "" : schema.name;
  }

 private:
  void add_children();
  [[nodiscard]] const char* buffer(std::int64_t index) const;
  template <class T>
  [[nodiscard]] T at(std::int64_t row) const;
  [[nodiscard]] std::int64_t bound(std::int64_t row) const;
  [[nodiscard]] std::pair<std::int64_t, std::int64_t> bounds(std::int64_t row,
                                                             std::int64_t limit) const;
  [[nodiscard]] std::int64_t plain_integer(std::int64_t row) const;
  [[nodiscard]] std::int64_t dictionary_row(std::int64_t row) const;
  [[nodiscard]] std::string_view viewed(std::int64_t row) const;
  void require(bool holds, std::string_view otherwise) const {
    if (!holds) throw malformed(otherwise);
  }
  [[nodiscard]] Error malformed(std::string_view why) const;
  [[nodiscard]] nb::builtin_exception wrong_type(std::string_view wanted) const;

  const arrow::Schema* schema_;
  const arrow::Array* array_;
  std::string_view format_;
  /// Empty for the table itself.
  std::string_view name_;
  std::vector<ArrowColumn> children_;
  std::unique_ptr<ArrowColumn> dictionary_;
};

}  // namespace runnel::python
