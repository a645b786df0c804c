#pragma once

#include <set>

#include "tools/follow/mark.h"

// What a follower stores. docs/format.md gives the bytes.
namespace runnel::tools::follow {

/// What is known of one followed name, besides its files.
struct NameHistory {
  /// Every file that had the name before this time is accounted for.
  FileTime horizon = 0;
  /// Whether the search for files that have had the name since must be made again.
  bool is_search_due = false;
  /// Version 0.2.0 kept no account of compressed files.
  bool is_from_version_2 = false;
  /// Where the name last led, with no links.
  std::string home;
  /// Where a file of this name last went when it was rotated.
  std::string example;
};

struct Place {
  NameHistory history;
  /// Oldest first.
  std::vector<Mark> marks;
};

/// The names that a pattern has matched, which may be gone when the next run starts.
struct Matches {
  /// When the pattern was first followed.
  FileTime since = 0;
  std::set<std::string> names;
};

std::string encode(const Place& place);
std::string encode(const Matches& matches);
/// These throw `damaged`.
Place decode_place(std::string_view bytes);
Place decode_place_of_version_2(std::string_view bytes);
Matches decode_matches(std::string_view bytes);

}  // namespace runnel::tools::follow
