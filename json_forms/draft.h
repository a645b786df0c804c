#pragma once

#include <runnel/format/record.h>

#include <boost/json/object.hpp>
#include <list>
#include <vector>

namespace runnel::json_forms {

/// Records that were given as JSON, with the bytes that they refer to.
class Draft {
 public:
  /// Throws invalid_argument, with the field's name. Other fields than a record's are the caller's.
  /// A copy of a stored record may lack both key and value, as Kafka's clients can write them.
  void add(const boost::json::object& fields, bool is_a_copy = false);

  std::vector<Record> records;

 private:
  /// From `name`, or from `name`_base64. Null is `absent`.
  std::optional<std::string_view> bytes(const boost::json::object& fields, std::string_view name);
  std::string_view required_bytes(const boost::json::object& fields, std::string_view name);
  std::span<const Header> headers(const boost::json::value& list);

  std::list<std::string> bytes_;
  std::list<std::vector<Header>> headers_;
};

}  // namespace runnel::json_forms
