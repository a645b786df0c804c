#include "gateway/http/shipment.h"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <cmath>

#include "gateway/http/body.h"
#include "json_forms/loose_json.h"

namespace runnel::gateway {
namespace {

// A msgpack map, alone or in an array, starts with its size and then a short key behind its length.
bool starts_as_msgpack(std::string_view line) {
  if (line.starts_with('\x80') || (line >= "\x91" && line < "\xa0")) line.remove_prefix(1);
  if (line < "\x81" || line >= "\x90" || line.substr(1) < "\xa1" || line.substr(1) >= "\xc0")
    return false;
  const std::size_t length = static_cast<unsigned char>(line[1]) - 0xa0;
  const std::string_view key = line.substr(2, length);
  return key.size() == length &&
         std::ranges::all_of(key, [](unsigned char byte) { return byte > ' ' && byte < 0x7f; });
}

// Text may have control characters, or may be in Latin-1. A line that has both traits is taken for
// some binary format.
bool is_binary(std::string_view line) {
  const auto is_control = [](unsigned char byte) {
    return byte < ' ' && byte != '\t' && byte != '\r' && byte != '\x1b';
  };
  return (starts_as_msgpack(line) || std::ranges::any_of(line, is_control)) && !is_utf8(line);
}

constexpr std::size_t most_time_fields = 5;

/// Seconds, milliseconds, microseconds or nanoseconds, whichever gives a time before the year 2250.
std::optional<Timestamp> since_1970(const boost::json::value& number) {
  constexpr double last_second = 8.8e9;
  const auto size = number.to_number<double>();
  for (const std::int64_t unit : {1'000'000'000, 1'000'000, 1000, 1}) {
    if (size < 0 || size * static_cast<double>(unit) >= last_second * 1e9) continue;
    if (number.is_int64()) return Timestamp{Duration{number.get_int64() * unit}};
    // A double cannot hold today's time more finely than in microseconds, so the rest is rounded
    // off.
    return Timestamp{1us * std::llround(size * static_cast<double>(unit) / 1000)};
  }
  return std::nullopt;
}

/// Returns null if the text is not JSON, or is too long to be a time or a sensible key.
boost::json::value parsed_or_null(std::string_view written) {
  boost::system::error_code is_unreadable;
  if (written.size() > 64_KiB) return nullptr;
  boost::json::value value = boost::json::parse(written, is_unreadable);
  if (value.is_double() && !std::isfinite(value.get_double())) return nullptr;
  return value;
}

std::optional<Timestamp> event_time_in(std::string_view written) try {
  const std::string text =
      written.starts_with('"') ? json_forms::unquote(written) : std::string{written};
  if (const boost::json::value number = parsed_or_null(text); number.is_number())
    return since_1970(number);
  return json_forms::parse_event_time(text);
} catch (const Error&) {
  return std::nullopt;
}

/// Whether the field is written as null, as NaN or as a number out of range. Some programs write
/// those when they have no time.
bool is_no_time(std::string_view written) {
  return written.find_first_of("\"[{") != 0 && parsed_or_null(written).is_null();
}

std::string key_in(std::string_view written) {
  if (written.starts_with('"')) return json_forms::unquote(written);
  const boost::json::value value = parsed_or_null(written);
  // A long whole number is kept as it was written, since rounding it to a double would give many
  // such numbers the same key.
  const bool is_rounded =
      value.is_double() && written.find_first_of(".eE") == std::string_view::npos;
  return value.is_null() || is_rounded ? std::string{written} : boost::json::serialize(value);
}

}  // namespace

Shipment::Shipment(const Call& call) : key_field_{call.text_parameter("key_field")} {
  call.parameters().allow_only({"time_field", "key_field", "key"});
  if (call.query.contains("key")) key_ = call.text_parameter("key");
  if (const std::string field = call.text_parameter("time_field"); !field.empty()) {
    time_fields_ = {field};
    names_time_field_ = true;
  }
}

void Shipment::add_all(std::string_view media_type, std::string_view body) {
  if (body.starts_with("\x1f\x8b"))
    throw Refusal{415, "the body is gzipped: send 'Content-Encoding: gzip'"};
  const auto has = [&](std::string_view word) {
    return media_type.find(word) != std::string_view::npos;
  };
  if (has("ndjson") || has("jsonl")) {
    return for_each_json(body, [this](std::string_view& rest) {
      const std::string_view value = add_json(rest);
      if (value.starts_with('[') && value.find('\n') != std::string_view::npos)
        throw Refusal{415, "an array of several lines needs the Content-Type application/json"};
    });
  }
  if (has("json")) return for_each_json_element(body, std::bind_front(&Shipment::add_json, this));
  if (names_time_field_ || !key_field_.empty())
    throw Refusal{415, "'time_field' and 'key_field' need the Content-Type application/json"};
  add_lines(body, media_type.starts_with("text/"));
}

Record& Shipment::add(std::string_view value) {
  if (records.size() == http_limits::lines)
    throw Refusal{413, "the body has more than 250,000 records"};
  return records.emplace_back(Record{.key = key_, .value = value});
}

void Shipment::add_lines(std::string_view body, bool is_said_to_be_text) {
  const char* place = body.data();
  try {
    if (body.find('\n') == std::string_view::npos && body.find('\r') < body.size() - 1)
      throw Refusal{400, "the body's lines end in CR alone, and must end in LF or CRLF"};
    const bool may_be_binary = !is_said_to_be_text && !is_utf8(body);
    for (std::string_view rest = body; !rest.empty();) {
      std::string_view line = rest.substr(0, rest.find('\n'));
      place = line.data();
      rest.remove_prefix(std::min(line.size() + 1, rest.size()));
      if (line.ends_with('\r')) line.remove_suffix(1);
      if (may_be_binary && is_binary(line))
        throw Refusal{415, "the body is binary: have the sender use JSON, or say text/plain"};
      if (line.find_first_not_of(" \t") != std::string_view::npos) add(line);
    }
  } catch (const Refusal& refusal) {
    throw in_line(refusal, body, place);
  }
}

std::string_view Shipment::add_json(std::string_view& rest) {
  std::array<std::string_view, most_time_fields> times;
  std::string_view key;
  const auto note_member = [&](std::string_view written_name, std::string_view value) {
    const std::string name = json_forms::unquote(written_name);
    if (!key_field_.empty() && name == key_field_) key = value;
    if (const auto field = std::ranges::find(time_fields_, name); field != time_fields_.end())
      times.at(field - time_fields_.begin()) = value;
  };
  const char* const start = rest.data();
  if (!json_forms::take_loose_value(rest, std::cref(note_member)))
    throw Refusal{400, "the body is not valid JSON"};
  Record& record = add({start, rest.data()});
  record.timestamp = time_in(times);
  if (!key.empty() && key != "null") record.key = keys_.emplace_back(key_in(key));
  return record.value;
}

std::optional<Timestamp> Shipment::time_in(std::span<const std::string_view> values) const {
  for (const std::string_view written : values) {
    if (written.empty()) continue;
    const std::optional<Timestamp> time = event_time_in(written);
    // A field that the request did not name may hold a duration, so its value counts as a time only
    // from the year 2001 on.
    if (time && (names_time_field_ || time->time_since_epoch() >= 1'000'000'000s)) return time;
    if (names_time_field_ && !is_no_time(written)) {
      throw Refusal{400, fmt::format("{} of record {} is not a time such as 2026-03-01T14:30:00Z, "
                                     "or a number since 1970",
                                     quote(time_fields_[0]), records.size())};
    }
  }
  return std::nullopt;
}

}  // namespace runnel::gateway
