#pragma once

#include "stream/base/topic_settings.h"
#include "tools/cli/arguments.h"
#include "tools/cli/values.h"

namespace runnel::tools {

/// Adds the option for one of a topic's settings, under this name.
template <class Value, class Wire>
void add_setting_option(Command command, const std::string& flag,
                        const TopicSetting<Value, Wire>& setting, TopicSettings& settings,
                        const std::string& help) {
  const auto add = [&](const std::string& kind, Value (*parse)(std::string_view), bool can_be_off) {
    command.option(
        flag, can_be_off ? kind + "|off" : kind, settings.*setting.wanted,
        [=](const std::string& text) {
          return can_be_off && text == "off" ? Value{} : parse(text);
        },
        help);
  };
  if constexpr (std::is_same_v<Value, bool>) {
    add("on|off", parse_switch, false);
  } else if constexpr (std::is_same_v<Value, Compression>) {
    add("CODEC", parse_compression, false);
  } else if constexpr (std::is_same_v<Value, std::uint64_t>) {
    add("SIZE", parse_size, setting.least == 0);
  } else {
    // For a time that is set by default, "off" would be taken for "never".
    add("TIME", parse_duration, TopicRules{}.*setting.value == Value{});
  }
}

}  // namespace runnel::tools
