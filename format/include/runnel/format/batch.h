#pragma once

#include <runnel/format/compression.h>
#include <runnel/format/record.h>

#include <memory>
#include <vector>

namespace runnel::format {

/// What is written. All versions from 1 on are read.
inline constexpr std::uint8_t version = 2;
inline constexpr std::uint32_t max_partitions = 4096;
inline constexpr std::size_t max_batch_bytes = std::size_t{256} << 20;

/// In a batch's codec, beside its Compression: the broker wrote it, and its runs follow its
/// records.
inline constexpr std::uint8_t rewritten = 0x80;

/// `so_far` is that of the bytes before these.
std::uint32_t crc32c(std::string_view bytes, std::uint32_t so_far = 0);

/// The start of every batch, exactly as stored. docs/format.md describes the fields.
struct BatchHeader {
  std::array<char, 2> magic{'R', 'B'};
  std::uint8_t format_version = version;
  std::uint8_t codec = 0;
  std::uint16_t partition = 0;
  std::uint16_t batches_after = 0;
  std::uint32_t record_count = 0;
  std::uint32_t payload_bytes = 0;
  std::int64_t time_ns = 0;
  std::uint64_t sequence = 0;
  std::uint64_t answered_sequence = 0;
  SegmentId segment{};
  FilePosition position{};
  std::uint32_t payload_crc = 0;
  std::uint32_t header_crc = 0;

  [[nodiscard]] std::uint64_t batch_bytes() const { return sizeof(BatchHeader) + payload_bytes; }
  [[nodiscard]] Timestamp time() const { return Timestamp{std::chrono::nanoseconds{time_ns}}; }
  [[nodiscard]] bool is_rewritten() const { return (codec & rewritten) != 0; }
  [[nodiscard]] Compression compression() const {
    return static_cast<Compression>(codec & (rewritten - 1));
  }
};
static_assert(sizeof(BatchHeader) == 64 && std::has_unique_object_representations_v<BatchHeader>);
static_assert(offsetof(BatchHeader, time_ns) == 16 && offsetof(BatchHeader, header_crc) == 60);

/// Where a batch is and what it holds: the content of a notification.
struct Extent {
  std::uint32_t partition = 0;
  std::uint32_t new_records = 0;
  std::uint64_t num_bytes = 0;
  FilePosition file_offset{};
};

/// Stores `header`, with both checksums, at `batch`, where the encoded records follow its place.
void seal_batch(char* batch, BatchHeader header);

/// The header at the start of `bytes`, if it is whole and its checksum holds.
std::optional<BatchHeader> decode_batch_header(std::string_view bytes);

inline constexpr std::string_view newer_batch =
    "the batch was written by a newer version of Runnel";

/// Records of a rewritten batch that have consecutive offsets and were committed together.
struct Run {
  Offset first_offset = 0;
  std::uint32_t records = 0;
  Timestamp commit_time{};

  [[nodiscard]] Offset end_offset() const { return first_offset + records; }
};

/// What a sound batch holds.
struct BatchContent {
  BatchHeader header;
  /// For decode_record(). They lie in the stored bytes, or in `unpacked` if those are compressed.
  std::string_view records;
  std::shared_ptr<const void> unpacked;
  /// Empty unless it is rewritten.
  std::vector<Run> runs;
};

/// Says what is wrong with `bytes` as the batch at `extent` of `segment`, or nothing if it is
/// sound. Then `content` has what it holds.
[[nodiscard]] std::optional<std::string_view> check_batch(std::string_view bytes, SegmentId segment,
                                                          const Extent& extent,
                                                          BatchContent& content);
/// The same for a batch that is not compressed, whose records follow its header.
[[nodiscard]] std::optional<std::string_view> check_batch(std::string_view bytes, SegmentId segment,
                                                          const Extent& extent);

}  // namespace runnel::format
