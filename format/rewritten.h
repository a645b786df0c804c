#pragma once

#include <runnel/format/batch.h>

#include <string>

// What only the segments that the broker writes have. docs/format.md describes it.
namespace runnel::format {

/// The writer that their headers name.
inline constexpr WriterId rewriter{};

void append_runs(std::string& records, std::span<const Run> runs);
/// Takes the runs off the end of a payload. Returns false unless they ascend and count `records`.
bool take_runs(std::string_view& payload, std::uint32_t records, std::vector<Run>& runs);

/// Whether a sound batch can be the one for these offsets. If not, `other_offsets` is its defect.
inline bool has_offsets(const BatchContent& content, Offset first, Offset end) {
  if (content.runs.empty()) return end - first == content.header.record_count;
  return content.runs.front().first_offset == first && content.runs.back().end_offset() == end;
}
inline constexpr std::string_view other_offsets =
    "the batch does not have the offsets that it should";

/// Bytes of another segment. A list of these is the payload of a rewritten batch with no records,
/// and says what the flush before it stands for.
struct Replaced {
  SegmentId segment{};
  FilePosition first{};
  FilePosition end{};
};
static_assert(sizeof(Replaced) == 24);

}  // namespace runnel::format
