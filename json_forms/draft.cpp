#include "json_forms/draft.h"

#include "json_forms/json.h"
#include "stream/base/base64.h"
#include "stream/base/errors.h"

namespace runnel::json_forms {

namespace json = boost::json;

Error bad_field(std::string_view name, std::string_view why) {
  return make_error(ErrorCode::invalid_argument, "{} {}", quote(name), why);
}

std::string_view text_of(const json::value& value, std::string_view name) {
  if (!value.is_string()) throw bad_field(name, "must be a string");
  return value.get_string();
}

std::uint64_t number_of(const json::value& value, std::string_view name, std::uint64_t least,
                        std::uint64_t most) {
  boost::system::error_code error;
  const auto number = value.to_number<std::uint64_t>(error);
  if (error || number < least || number > most)
    throw bad_field(name, fmt::format("must be a whole number from {} to {}", least, most));
  return number;
}

std::optional<std::string_view> Draft::bytes(const json::object& fields, std::string_view name) {
  const std::string other = std::string{name} + "_base64";
  const json::value* const plain = find(fields, name);
  if (const json::value* const encoded = find(fields, other)) {
    if (plain != nullptr) throw bad_field(other, "cannot be given with the plain field");
    auto decoded = from_base64(text_of(*encoded, other));
    if (!decoded) throw bad_field(other, "is not base64");
    return bytes_.emplace_back(std::move(*decoded));
  }
  if (plain != nullptr) return bytes_.emplace_back(text_of(*plain, name));
  return fields.contains(name) ? std::optional{absent} : std::nullopt;
}

std::string_view Draft::required_bytes(const json::object& fields, std::string_view name) {
  if (const auto found = bytes(fields, name)) return *found;
  throw bad_field(name, "is missing");
}

std::span<const Header> Draft::headers(const json::value& list) {
  if (!list.is_array()) throw bad_field("headers", "must be a list");
  std::vector<Header>& all = headers_.emplace_back();
  for (const json::value& entry : list.get_array()) {
    if (!entry.is_object()) throw bad_field("headers", "must each be a JSON object");
    all.push_back(
        {required_bytes(entry.get_object(), "name"), required_bytes(entry.get_object(), "value")});
    if (is_absent(all.back().name)) throw bad_field("name", "is missing");
  }
  return all;
}

void Draft::add(const json::object& fields, bool is_a_copy) {
  Record record{.key = bytes(fields, "key"), .value = required_bytes(fields, "value")};
  if (record.key && is_absent(*record.key)) record.key.reset();
  if (is_absent(record.value) && !record.key && !is_a_copy)
    throw bad_field("value", "is missing: only a record with a key can be a tombstone");
  if (const json::value* const list = find(fields, "headers")) record.headers = headers(*list);
  if (const json::value* const time = find(fields, "timestamp")) {
    record.timestamp = parse_event_time(text_of(*time, "timestamp"));
    if (!record.timestamp)
      throw bad_field("timestamp", "must be a time such as 2026-03-01T14:30:00Z");
  }
  if (const json::value* const partition = find(fields, "partition"))
    record.partition = number_of(*partition, "partition", 0, UINT32_MAX);
  records.push_back(record);
}

}  // namespace runnel::json_forms
