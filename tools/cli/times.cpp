#include <regex>

#include "stream/base/errors.h"
#include "tools/cli/values.h"

namespace runnel::tools {

std::optional<Timestamp> parse_time(std::string_view text, Timestamp now) {
  using namespace std::chrono;
  constexpr std::size_t longest = 64;
  if (text == "now") return now;
  if (text.ends_with(" ago")) {
    return now -
           std::min<milliseconds>(parse_duration(text.substr(0, text.size() - 4)), years{200});
  }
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
  // Nanoseconds reach about 292 years either side of 1970, and no record lies beyond that.
  const sys_days day = std::clamp<sys_days>(date, year{1700} / 1 / 1, year{2250} / 1 / 1);
  const minutes zone = (hours{number(9)} + minutes{number(10)}) * (parts[8] == "-" ? -1 : 1);
  const nanoseconds fraction{std::stol((parts[7].str() + "000000000").substr(0, 9))};
  return day + hours{number(4)} + minutes{number(5)} + seconds{number(6)} + fraction - zone;
}

}  // namespace runnel::tools
