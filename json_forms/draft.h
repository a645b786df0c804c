#pragma once

#include <runnel/error.h>
#include <runnel/format/record.h>

#include <boost/json/object.hpp>
#include <list>
#include <vector>

namespace runnel::json_forms {

/// Null counts as left out.
inline const boost::json::value* find(const boost::json::object& fields, std::string_view name) {
  const boost::json::value* const value = fields.if_contains(name);
  return value == nullptr || value->is_null() ? nullptr : value;
}

/// An invalid_argument that names the field. The two getters below throw it.
Error bad_field(std::string_view name, std::string_view why);
std::string_view text_of(const boost::json::value& value, std::string_view name);
std::uint64_t number_of(const boost::json::value& value, std::string_view name, std::uint64_t least,
                        std::uint64_t most);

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
