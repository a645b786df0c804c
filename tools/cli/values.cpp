#include "tools/cli/values.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <span>

#include "json_forms/json.h"
#include "stream/base/errors.h"

namespace runnel::tools {
namespace {

struct Unit {
  std::string_view name;
  std::uint64_t factor;
};

constexpr auto size_units = std::to_array<Unit>({{"", 1},
                                                 {"b", 1},
                                                 {"k", 1ULL << 10},
                                                 {"kib", 1ULL << 10},
                                                 {"kb", 1'000},
                                                 {"m", 1ULL << 20},
                                                 {"mib", 1ULL << 20},
                                                 {"mb", 1'000'000},
                                                 {"g", 1ULL << 30},
                                                 {"gib", 1ULL << 30},
                                                 {"gb", 1'000'000'000},
                                                 {"t", 1ULL << 40},
                                                 {"tib", 1ULL << 40},
                                                 {"tb", 1'000'000'000'000}});

// Among equal units the last is the one that is printed.
constexpr auto time_units = std::to_array<Unit>({{"ms", 1},
                                                 {"sec", 1'000},
                                                 {"second", 1'000},
                                                 {"seconds", 1'000},
                                                 {"s", 1'000},
                                                 {"min", 60'000},
                                                 {"minute", 60'000},
                                                 {"minutes", 60'000},
                                                 {"m", 60'000},
                                                 {"hour", 3'600'000},
                                                 {"hours", 3'600'000},
                                                 {"h", 3'600'000},
                                                 {"day", 86'400'000},
                                                 {"days", 86'400'000},
                                                 {"d", 86'400'000}});

Error not_a(std::string_view text, std::string_view kind) {
  return make_error(ErrorCode::invalid_argument, "{} is not {}", quote(text), kind);
}

std::optional<std::uint64_t> parse_with_unit(std::string_view text, std::span<const Unit> units) {
  double number = 0;
  const char* const end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, number, std::chars_format::fixed);
  if (parsed.ec != std::errc{} || !(number >= 0)) return std::nullopt;
  std::string name{parsed.ptr, end};
  name.erase(0, name.find_first_not_of(' '));
  std::ranges::transform(name, name.begin(),
                         [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  const auto unit = std::ranges::find(units, name, &Unit::name);
  if (unit == units.end()) return std::nullopt;
  const double value = std::round(number * static_cast<double>(unit->factor));
  // Rounding down to 0 would turn a small limit into "off".
  if (value > 0x1p62 || (value == 0 && number != 0)) return std::nullopt;
  return static_cast<std::uint64_t>(value);
}

template <class T>
T parse_whole(std::string_view text) {
  T value = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), value);
  if (parsed.ec != std::errc{} || parsed.ptr != text.data() + text.size()) {
    throw not_a(text, fmt::format("a whole number from 0 to {}", std::numeric_limits<T>::max()));
  }
  return value;
}

}  // namespace

std::uint64_t parse_count(std::string_view text) { return parse_whole<std::uint64_t>(text); }
std::uint32_t parse_index(std::string_view text) { return parse_whole<std::uint32_t>(text); }

std::uint64_t parse_size(std::string_view text) {
  if (const auto bytes = parse_with_unit(text, size_units)) return *bytes;
  throw not_a(text, "a size such as 4096, 64k or 1.5GiB");
}

std::chrono::milliseconds parse_duration(std::string_view text) {
  if (text == "0") return {};
  if (const auto count = parse_with_unit(text, time_units))
    return std::chrono::milliseconds{*count};
  throw not_a(text, "a time such as 10ms, 30s, 15m, 2h or 7d");
}

Access parse_access(std::string_view text) {
  if (text != "direct" && text != "relayed") throw not_a(text, "direct or relayed");
  return text == "direct" ? Access::direct : Access::relayed;
}

bool parse_switch(std::string_view text) {
  if (text != "on" && text != "off") throw not_a(text, "on or off");
  return text == "on";
}

std::optional<Timestamp> parse_time(std::string_view text, Timestamp now) {
  if (text == "now") return now;
  if (!text.ends_with(" ago")) return json_forms::parse_time(text);
  const auto ago = parse_duration(text.substr(0, text.size() - 4));
  return now - std::min<std::chrono::milliseconds>(ago, std::chrono::years{200});
}

From as_event_time(From place) {
  return place.kind == From::Kind::time ? From::event_time(place.as_time()) : place;
}

From parse_from(std::string_view text) {
  if (text == "start") return From::start();
  if (text == "end") return From::end();
  if (text.find_first_not_of("0123456789") == std::string_view::npos)
    return From::offset(parse_count(text));
  if (const auto time = parse_time(text, std::chrono::system_clock::now()))
    return From::time(*time);
  throw not_a(
      text,
      "start, end, an offset, or a time such as 2026-03-01, '2026-03-01 14:30+01:00' or '15m ago'");
}

std::string format_size(std::uint64_t bytes) {
  auto value = static_cast<double>(bytes);
  std::string_view unit = "B";
  for (const std::string_view larger : {"KiB", "MiB", "GiB", "TiB"}) {
    if (value < 1024) break;
    value /= 1024;
    unit = larger;
  }
  return fmt::format("{:.{}f} {}", value, value == std::floor(value) ? 0 : 1, unit);
}

std::string format_duration(std::chrono::milliseconds duration) {
  if (duration.count() == 0) return "0s";
  const auto count = static_cast<std::uint64_t>(duration.count());
  const auto unit =
      std::find_if(time_units.rbegin(), time_units.rend(),
                   [&](const Unit& candidate) { return count % candidate.factor == 0; });
  return fmt::format("{}{}", count / unit->factor, unit->name);
}

}  // namespace runnel::tools
