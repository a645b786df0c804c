#pragma once

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <utility>

#include "tools/cli/output.h"

namespace runnel::tools {

/// Prints a table or a JSON array of any length, and holds no more than a page of it.
class Listing {
 public:
  Listing(bool json, Row heading) : json_{json}, rows_{std::move(heading)} {}

  template <class Item>
  void add(const Item& item, Row row) {
    if (json_)
      return print((std::exchange(empty_, false) ? "[" : ",") +
                   boost::json::serialize(to_json(item)));
    rows_.push_back(std::move(row));
    if (rows_.size() == rows_per_page) table_.print_rows(std::exchange(rows_, {}));
  }

  void finish() { json_ ? print(empty_ ? "[]\n" : "]\n") : table_.print_rows(rows_); }

 private:
  static constexpr std::size_t rows_per_page = 10'000;

  bool json_;
  bool empty_ = true;
  std::vector<Row> rows_;
  Table table_;
};

}  // namespace runnel::tools
