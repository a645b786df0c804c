// Publishing: records in Runnel's own form, and what log shippers send.

#include <boost/algorithm/string/predicate.hpp>
#include <boost/json/parse.hpp>
#include <cmath>

#include "gateway/http/body.h"
#include "gateway/http/services.h"

namespace runnel::gateway {
namespace {

Async<std::vector<RecordPosition>> store_records(Call& call, std::span<const Record> records) {
  async::Producer& producer = call.services.clients.producer;
  // The writers are shared, and would make the topic in nobody's name.
  const TopicSettings defaults;
  if (!producer.has_writer(call.name))
    co_await call.admin().create_topic(call.name, defaults, Creation::on_first_use);
  co_return co_await producer.produce(call.name, records);
}

json_forms::Draft draft_of(Call& call, std::string_view text) {
  json_forms::Draft draft;
  std::size_t parsed_bytes = 0;
  for_each_json_element(text.empty() ? "{}" : text, [&](std::string_view, boost::json::value value,
                                                        std::size_t bytes) {
    parsed_bytes += bytes;
    if (parsed_bytes > http_limits::json_bytes) throw Refusal{413, "the JSON has too many parts"};
    for (const Fields& fields : Fields{std::move(value)}.one_or_many("records")) {
      fields.allow_only(
          {"value", "value_base64", "key", "key_base64", "headers", "timestamp", "partition"});
      fields.add_to(draft);
    }
    if (draft.records.size() > http_limits::records)
      throw Refusal{413, "the body has more than 10000 records"};
  });
  account_for(call, text.size(), parsed_bytes);
  return draft;
}

Async<Response> publish_records(Call& call) {
  const json_forms::Draft draft = draft_of(call, co_await read_text(call, http_limits::body_bytes));
  const auto positions = co_await store_records(call, draft.records);
  boost::json::array places;
  for (const RecordPosition& place : positions)
    places.push_back({{"partition", place.partition}, {"offset", place.offset}});
  co_return json_response(boost::json::object{{"records", std::move(places)}}, 201);
}

/// Seconds, milliseconds, microseconds or nanoseconds, whichever gives a time before the year 2250.
std::optional<Timestamp> since_1970(const boost::json::value& number) {
  constexpr double last_second = 8.8e9;
  const auto size = number.to_number<double>();
  for (const std::int64_t unit : {1'000'000'000, 1'000'000, 1000, 1}) {
    if (size < 0 || size * static_cast<double>(unit) >= last_second * 1e9) continue;
    if (number.is_int64()) return Timestamp{Duration{number.get_int64() * unit}};
    // A double holds no more than microseconds of today.
    return Timestamp{1us * std::llround(size * static_cast<double>(unit) / 1000)};
  }
  return std::nullopt;
}

std::optional<Timestamp> event_time_in(const boost::json::value& field) try {
  if (field.is_number()) return since_1970(field);
  if (!field.is_string()) return std::nullopt;
  boost::system::error_code is_no_number;
  if (const auto quoted = boost::json::parse(field.get_string(), is_no_number); quoted.is_number())
    return since_1970(quoted);
  return json_forms::parse_event_time(field.get_string());
} catch (const Error&) {
  return std::nullopt;
}

/// The records of a shipper's request. Each has its line's very bytes, which stay in the body.
class Shipment {
 public:
  explicit Shipment(const Call& call)
      : time_field_{call.text_parameter("time_field")},
        key_field_{call.text_parameter("key_field")} {
    call.parameters().allow_only({"time_field", "key_field", "key"});
    if (call.query.contains("key")) key_ = call.text_parameter("key");
  }

  void add_all(std::string_view type, std::string_view text) {
    const JsonVisit add_one = std::bind_front(&Shipment::add_json, this);
    if (boost::icontains(type, "ndjson") || boost::icontains(type, "jsonl"))
      return for_each_json(text, [this](std::string_view line, const auto& value, std::size_t) {
        if (value.is_array() && line.find('\n') != std::string_view::npos)
          throw Refusal{415, "an array of several lines needs the Content-Type application/json"};
        add_json(line, value, 0);
      });
    if (boost::icontains(type, "json")) return for_each_json_element(text, add_one);
    if (!time_field_.empty() || !key_field_.empty())
      throw Refusal{415, "'time_field' and 'key_field' need the Content-Type application/json"};
    add_lines(text);
  }

  std::vector<Record> records;

 private:
  Record& add(std::string_view value) {
    if (records.size() == http_limits::lines)
      throw Refusal{413, "the body has more than 250,000 records"};
    return records.emplace_back(Record{.key = key_, .value = value});
  }

  void add_lines(std::string_view text) {
    if (has_utf16_mark(text)) throw Refusal{415, "the body is in UTF-16, and must be in UTF-8"};
    if (text.starts_with("\x1f\x8b"))
      throw Refusal{415, "the body is gzipped: send 'Content-Encoding: gzip'"};
    if (text.find('\n') == std::string_view::npos && text.find('\r') < text.size() - 1)
      throw Refusal{400, "the body's lines end in CR alone, and must end in LF or CRLF"};
    while (!text.empty()) {
      std::string_view line = text.substr(0, text.find('\n'));
      text.remove_prefix(std::min(line.size() + 1, text.size()));
      if (line.ends_with('\r')) line.remove_suffix(1);
      if (line.find_first_not_of(" \t") != std::string_view::npos) add(line);
    }
  }

  void add_json(std::string_view text, const boost::json::value& value,
                std::size_t /*memory_bytes*/) {
    Record& record = add(text);
    const boost::json::object* const fields = value.if_object();
    if (fields == nullptr) return;
    record.timestamp = time_of(*fields);
    const boost::json::value* const key =
        key_field_.empty() ? nullptr : fields->if_contains(key_field_);
    if (key != nullptr && !key->is_null())
      record.key = keys_.emplace_back(key->is_string() ? std::string{key->get_string()}
                                                       : boost::json::serialize(*key));
  }

  [[nodiscard]] std::optional<Timestamp> time_of(const boost::json::object& fields) const {
    if (!time_field_.empty()) {
      const boost::json::value* const field = fields.if_contains(time_field_);
      if (field == nullptr || field->is_null()) return std::nullopt;
      if (const auto time = event_time_in(*field)) return time;
      throw Refusal{
          400,
          fmt::format(
              "{} of record {} is not a time such as 2026-03-01T14:30:00Z, or a number since 1970",
              quote(time_field_), records.size())};
    }
    // A field that nobody named may be a duration, so it counts only from the year 2001 on.
    for (const std::string_view name : {"@timestamp", "timestamp", "time", "ts", "date"}) {
      const boost::json::value* const field = fields.if_contains(name);
      const auto time = field != nullptr ? event_time_in(*field) : std::nullopt;
      if (time && time->time_since_epoch() >= 1'000'000'000s) return time;
    }
    return std::nullopt;
  }

  std::string time_field_;
  std::string key_field_;
  std::optional<std::string> key_;
  std::deque<std::string> keys_;
};

Async<Response> publish_lines(Call& call) {
  // With its position and the promise of that.
  constexpr std::size_t bytes_per_record = 160;
  Shipment shipment{call};
  const std::string text = co_await read_text(call, http_limits::unpacked_lines_bytes);
  shipment.add_all(call.exchange.header("Content-Type"), text);
  account_for(call, text.size(), shipment.records.size() * bytes_per_record);
  co_await store_records(call, shipment.records);
  co_return json_response(boost::json::object{{"count", shipment.records.size()}}, 201);
}

}  // namespace

Routes publishing_routes() {
  return {{"POST", "/v1/topics/{}/records", Needs::token, on_topic<Right::write>, publish_records},
          {"POST", "/v1/topics/{}/lines", Needs::token, on_topic<Right::write>, publish_lines}};
}

}  // namespace runnel::gateway
