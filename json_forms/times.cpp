#include <regex>

#include "json_forms/json.h"
#include "stream/base/errors.h"

namespace runnel::json_forms {

std::optional<Timestamp> parse_time(std::string_view text) {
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
  const sys_days day = std::clamp<sys_days>(date, first_day, last_day);
  const minutes zone = (hours{number(9)} + minutes{number(10)}) * (parts[8] == "-" ? -1 : 1);
  const nanoseconds fraction{std::stol((parts[7].str() + "000000000").substr(0, 9))};
  return day + hours{number(4)} + minutes{number(5)} + seconds{number(6)} + fraction - zone;
}

}  // namespace runnel::json_forms
