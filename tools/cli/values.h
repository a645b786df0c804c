#pragma once

#include <runnel/client_options.h>
#include <runnel/topic.h>

#include <string_view>

#include "stream/base/compression.h"
#include "stream/base/durability.h"

// Values as people type and read them. The parsers throw invalid_argument.
namespace runnel::tools {

std::uint64_t parse_count(std::string_view text);
std::uint32_t parse_index(std::string_view text);
/// "4096", "64k", "1.5GiB". K and KiB are 1024 bytes, and KB is 1000, as for dd.
std::uint64_t parse_size(std::string_view text);
/// "10ms", "1.5h", "7d".
std::chrono::milliseconds parse_duration(std::string_view text);

Access parse_access(std::string_view text);
/// "on" or "off".
bool parse_switch(std::string_view text);
/// As json_forms::parse_time(), and also "15m ago" or "now".
std::optional<Timestamp> parse_time(std::string_view text, Timestamp now);
/// "start", "end", an offset or a time.
From parse_from(std::string_view text);
/// Other places than times stay as they are.
From as_event_time(From place);

std::string format_size(std::uint64_t bytes);
std::string format_duration(std::chrono::milliseconds duration);

}  // namespace runnel::tools
