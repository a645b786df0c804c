#pragma once

#include <runnel/format/record.h>

#include <list>
#include <vector>

#include "stream/base/errors.h"
#include "tools/cli/arguments.h"

namespace runnel::tools {

/// The key and the headers that a command gives to every record.
struct RecordOptions {
  void add_to(Command command) {
    command.option("--key", "TEXT", key, parse_text, "The key of each one that has none");
    const auto add_header = [this](const std::string& text) {
      const std::string_view kept = texts.emplace_back(text);
      const std::size_t end = kept.find('=');
      if (end == 0 || end == std::string_view::npos)
        throw make_error(ErrorCode::invalid_argument, "{} is not NAME=VALUE", quote(text));
      headers.push_back({kept.substr(0, end), kept.substr(end + 1)});
    };
    command.repeated_option("--header", "NAME=VALUE", add_header,
                            "A header for each one; it may be repeated");
  }

  std::optional<std::string> key;
  std::vector<Header> headers;
  /// What the headers refer to.
  std::list<std::string> texts;
};

}  // namespace runnel::tools
