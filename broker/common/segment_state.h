#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace runnel::broker {

/// Where a segment is in its life. docs/architecture.md has the picture.
enum class SegmentState : std::uint8_t {
  /// Its writer appends to it.
  open,
  /// The broker is writing a copy of other flushes into it, and no reader knows of it yet.
  draft,
  /// It was sealed before its first flush. Its row stays while its writer could create the file.
  empty,
  /// It takes no more flushes, and its file is the only copy.
  sealed,
  /// Its object is being written or checked.
  uploading,
  /// Its object has been checked. The file goes once no reader may open it.
  uploaded,
  /// Only its object is left.
  cold,
  /// It has no flush left. The Collector unlinks the file, forgets the row and releases the object.
  deleting,
};

/// As the catalog stores them. Formats 1 and 2 had only `open`, `sealed` and `deleting`, with
/// `sealed` for all the rest. So a query for either of the others also works before a migration.
inline constexpr std::array<std::string_view, 8> segment_state_names{
    "open", "draft", "empty", "sealed", "uploading", "uploaded", "cold", "deleting"};

constexpr bool may_become(SegmentState from, SegmentState to) {
  using enum SegmentState;
  switch (to) {
    case open:
    case draft:
      return false;
    case empty:
      return from == open;
    case sealed:
      // A segment loses its object when the upload fails, and in a backup that has fetched it.
      return from == open || from == draft || from == uploading || from == uploaded || from == cold;
    case uploading:
      return from == sealed;
    case uploaded:
      return from == uploading;
    case cold:
      return from == uploaded;
    case deleting:
      return from != deleting;
  }
  return false;
}

}  // namespace runnel::broker
