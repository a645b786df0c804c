#include "tools/commands/line_format.h"

#include <boost/json/parse.hpp>

#include "json_forms/loose_json.h"
#include "tools/cli/line_reader.h"

namespace runnel::tools {

std::optional<Record> LineParser::split_key(std::string_view line) const {
  const std::string_view separator = format_.key_separator;
  line = without_byte_order_mark(line);
  if (line.ends_with('\r')) line.remove_suffix(1);
  const std::size_t end = line.find(separator);
  if (end != std::string_view::npos)
    return Record{.key = line.substr(0, end), .value = line.substr(end + separator.size())};
  if (!text_of_line(line)) return std::nullopt;
  throw make_error(ErrorCode::invalid_argument, "it has no key separator {}", quote(separator));
}

std::optional<Record> LineParser::parse_json(std::string_view line) {
  const std::optional<std::string_view> text = text_of_line(line);
  if (!text) return std::nullopt;
  boost::system::error_code error;
  boost::json::value value = boost::json::parse(*text, error);
  if (error)
    throw make_error(ErrorCode::invalid_argument, "it is not JSON in UTF-8: {}",
                     json_forms::why_not_strict_json(*text, error.message()));
  if (!value.is_object()) throw Error{ErrorCode::invalid_argument, "it is not a JSON object"};
  boost::json::object& fields = value.get_object();
  // The new topic gives the record a place of its own.
  constexpr std::array<std::string_view, 11> known{
      "value",     "value_base64", "key",   "key_base64", "headers", "timestamp",
      "partition", "partitions",   "topic", "offset",     "id"};
  for (const auto& field : fields) {
    if (std::ranges::count(known, std::string_view{field.key()}) == 0)
      throw make_error(ErrorCode::invalid_argument, "{} is not a field of a record",
                       quote(field.key()));
  }
  const bool is_a_copy = fields.contains("offset");
  source_partitions_.reset();
  if (const boost::json::value* const count = fields.if_contains("partitions")) {
    source_partitions_ = count->to_number<std::uint32_t>(error);
    if (error) throw Error{ErrorCode::invalid_argument, "'partitions' must be a whole number"};
  }
  if (!format_.keeps_partitions) fields.erase("partition");
  draft_.add(fields, is_a_copy);
  return draft_.records.back();
}

std::optional<Record> LineParser::parse(std::string_view line) {
  std::optional<Record> record = Record{.value = line};
  if (format_.is_text()) record = format_.json ? parse_json(line) : split_key(line);
  if (!record) return record;
  const auto& [key, headers, texts] = format_.record;
  if (!record->key && key) record->key = *key;
  if (format_.partition) record->partition = format_.partition;
  if (record->headers.empty()) {
    record->headers = headers;
  } else if (!headers.empty()) {
    std::vector<Header>& both =
        headers_.emplace_back(record->headers.begin(), record->headers.end());
    both.insert(both.end(), headers.begin(), headers.end());
    record->headers = both;
  }
  return record;
}

void LineParser::clear() {
  draft_ = {};
  headers_.clear();
}

void LineParser::check_fit(const Record& record, const TopicInfo& topic) const {
  if (!format_.json || format_.partition || record.partition.value_or(0) < topic.partitions.size())
    return;
  throw make_error(
      ErrorCode::out_of_range,
      "it is for partition {}, and topic {} has {}: add partitions with 'runnel topic alter', or "
      "place the records by their keys with --partitioner murmur2",
      record.partition.value_or(0), quote(topic.name), topic.partitions.size());
}

}  // namespace runnel::tools
