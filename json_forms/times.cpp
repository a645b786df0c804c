#include <regex>

#include "json_forms/json.h"
#include "stream/base/errors.h"

namespace runnel::json_forms {
namespace {

// Nanoseconds in 64 bits reach about 292 years either side of 1970.
__extension__ using WideNanoseconds = __int128;

std::optional<WideNanoseconds> since_1970(std::string_view text) {
  using namespace std::chrono;
  constexpr std::size_t longest = 64;
  static const std::regex pattern{
      R"((\d{4})-(\d\d)-(\d\d)(?:[Tt ](\d\d):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?(?:[Zz]|UTC|([+-])(\d\d)(?::?(\d\d))?)?)?)"};
  std::match_results<std::string_view::const_iterator> parts;
  if (text.size() > longest || !std::regex_match(text.begin(), text.end(), parts, pattern))
    return std::nullopt;
  const auto number = [&](int index) { return parts[index].matched ? std::stoi(parts[index]) : 0; };

  const year_month_day date{year{number(1)} / number(2) / number(3)};
  if (!date.ok() || number(4) > 23 || number(5) > 59 || number(6) > 60 || number(9) > 23 ||
      number(10) > 59) {
    throw make_error(ErrorCode::invalid_argument, "{} is not a date and time that exists",
                     quote(text));
  }
  const minutes zone = (hours{number(9)} + minutes{number(10)}) * (parts[8] == "-" ? -1 : 1);
  const sys_seconds whole =
      sys_days{date} + hours{number(4)} + minutes{number(5)} + seconds{number(6)} - zone;
  return WideNanoseconds{whole.time_since_epoch().count()} * 1'000'000'000 +
         std::stol((parts[7].str() + "000000000").substr(0, 9));
}

}  // namespace

std::optional<Timestamp> parse_time(std::string_view text) {
  constexpr WideNanoseconds furthest = std::chrono::nanoseconds{std::chrono::years{280}}.count();
  const std::optional<WideNanoseconds> count = since_1970(text);
  if (!count) return std::nullopt;
  return Timestamp{
      std::chrono::nanoseconds{static_cast<std::int64_t>(std::clamp(*count, -furthest, furthest))}};
}

std::optional<Timestamp> parse_event_time(std::string_view text) {
  const std::optional<WideNanoseconds> count = since_1970(text);
  if (!count) return std::nullopt;
  if (*count < INT64_MIN || *count > INT64_MAX)
    throw Error{ErrorCode::invalid_argument,
                "'timestamp' must lie between the years 1678 and 2261"};
  return Timestamp{std::chrono::nanoseconds{static_cast<std::int64_t>(*count)}};
}

}  // namespace runnel::json_forms
