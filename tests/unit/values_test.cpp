#include "tools/cli/values.h"
#include "tools/cli/output.h"

#include "stream/base/names.h"
#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

using namespace tools;
using namespace std::string_literals;

TEST(Values, SizesAreReadAsPeopleTypeThem) {
  for (const auto& [text, bytes] : std::map<std::string, std::uint64_t>{{"100", 100},
                                                                        {"64k", 64_KiB},
                                                                        {"1MiB", 1_MiB},
                                                                        {"1.5G", 1536_MiB},
                                                                        {"2 mb", 2'000'000},
                                                                        {"0", 0}}) {
    EXPECT_EQ(parse_size(text), bytes) << text;
  }
  for (const std::string text :
       {"", "-1", "k", "1x", "1e3", "nan", "inf", "0.1", "1,5G", "99999999999T"}) {
    EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, [&] { parse_size(text); })) << text;
  }
}

TEST(Values, DurationsNeedAUnit) {
  EXPECT_EQ(parse_duration("10ms"), 10ms);
  EXPECT_EQ(parse_duration("1.5h"), 90min);
  EXPECT_EQ(format_duration(parse_duration("168 hours")), "7d");
  for (const std::string text : {"10", "-1s", "0.1ms", "soon"}) {
    EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, [&] { parse_duration(text); })) << text;
  }
}

TEST(Values, TimesAreReadAsPeopleWriteThem) {
  const Timestamp now = std::chrono::sys_days{std::chrono::year{2026} / 3 / 1} + 12h;
  for (const auto& [text, expected] :
       std::map<std::string, Timestamp>{{"2026-03-01", now - 12h},
                                        {"2026-03-01T12:00:00Z", now},
                                        {"2026-03-01 12:00", now},
                                        {"2026-03-01t13:30:00+01:30", now},
                                        {"2026-03-01 07:00:00 -0500", now},
                                        {"2026-03-01 12:00:00.25z", now + 250ms},
                                        {"15m ago", now - 15min},
                                        {"2 days ago", now - 48h},
                                        {"now", now}}) {
    EXPECT_EQ(parse_time(text, now), expected) << text;
  }
  EXPECT_EQ(parse_time(format_time(now + 1ns), now), now + 1ns);
  EXPECT_GT(parse_time("9999-01-01", now), now);
  for (const std::string text :
       {"2026-02-30", "2026-03-01 25:00", "01/02/2026", "15m", "soon ago"}) {
    EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, [&] { parse_from(text); })) << text;
  }
}

TEST(Values, NamesFollowTheRules) {
  for (const std::string& name : {"a"s, "a/b/c"s, "温度/été"s, std::string(255, 'x')}) {
    EXPECT_NO_THROW(check_name("topic", name)) << name;
  }
  for (const std::string& name :
       {""s, "/a"s, "a/"s, "a//b"s, "a b"s, "a\u00a0b"s, "a\tb"s, "a\0b"s, "a+"s, "*"s, "\xff"s,
        "\xc0\xaf"s, "\xed\xa0\x80"s, std::string(256, 'x')}) {
    EXPECT_TRUE(fails_with(ErrorCode::invalid_name, [&] { check_name("topic", name); })) << name;
  }
}

TEST(Results, ValueOfAFailureThrowsItsError) {
  const Result<int> lost = tl::unexpected{Error{ErrorCode::timed_out, "late", Outcome::unknown}};
  const Error thrown = error_of(attempt([&] { std::ignore = lost.value(); })).value();
  EXPECT_EQ(thrown.code(), ErrorCode::timed_out);
  EXPECT_EQ(thrown.outcome(), Outcome::unknown);
  EXPECT_STREQ(thrown.what(), "late");
}

}  // namespace
}  // namespace runnel::test
