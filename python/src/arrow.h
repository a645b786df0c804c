#pragma once

#include <runnel/records.h>

#include <deque>
#include <vector>

#include "python/src/arrow_abi.h"
#include "python/src/blocking.h"

namespace runnel::python {

// Capsules, as Arrow's protocol for Python wants them. They own copies of the records.
nb::object arrow_schema();
nb::object arrow_array(const Records& records);
nb::object arrow_stream(const Records& records);

/// The rows of a table as records, which refer to the table's memory.
class ArrowTable {
 public:
  /// Takes all of an object that has __arrow_c_stream__. Throws if it is not a table of records.
  explicit ArrowTable(nb::handle source);

  [[nodiscard]] const std::vector<Record>& records() const { return records_; }

 private:
  void add_rows(const arrow::Array& chunk);

  arrow::Owned<arrow::Schema> schema_;
  std::deque<arrow::Owned<arrow::Array>> chunks_;
  std::vector<Record> records_;
  std::deque<std::vector<Header>> headers_;
};

}  // namespace runnel::python
