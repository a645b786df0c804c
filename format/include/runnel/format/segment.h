#pragma once

#include <runnel/format/batch.h>

#include <filesystem>

namespace runnel::format {

inline constexpr std::size_t max_name_bytes = 255;

/// The start of every segment file, exactly as stored. docs/format.md describes the fields.
struct SegmentHeader {
  std::array<char, 8> magic{'R', 'U', 'N', 'N', 'E', 'L', 'S', 'G'};
  std::uint8_t format_version = version;
  std::uint8_t buffered = 0;
  std::uint16_t partitions = 0;
  std::uint32_t name_bytes = 0;
  Uuid topic;
  SegmentId segment{};
  WriterId writer{};
  std::array<char, 268> name{};
  std::uint32_t crc = 0;
};
static_assert(sizeof(SegmentHeader) == 320 &&
              std::has_unique_object_representations_v<SegmentHeader>);

inline constexpr FilePosition first_batch_position{sizeof(SegmentHeader)};

inline constexpr std::uint64_t block_bytes = 4096;

/// A flush starts where the one before it ends, or at this boundary after that.
constexpr FilePosition next_block(FilePosition position) {
  return FilePosition{(raw(position) + block_bytes - 1) / block_bytes * block_bytes};
}

/// The bytes of `header`, with the topic's name and the checksum filled in.
std::string encode_segment_header(SegmentHeader header, std::string_view topic_name);

/// The header at the start of `bytes`, if it is whole and its checksum holds.
std::optional<SegmentHeader> decode_segment_header(std::string_view bytes);

std::filesystem::path topics_directory(const std::filesystem::path& data_directory);
std::filesystem::path topic_directory(const std::filesystem::path& data_directory,
                                      const Uuid& topic);
std::string segment_file_name(SegmentId segment);
std::filesystem::path segment_path(const std::filesystem::path& data_directory, const Uuid& topic,
                                   SegmentId segment);

}  // namespace runnel::format
