#include <fmt/core.h>
#include <runnel/format/segment.h>

namespace runnel::format {
namespace {

constexpr std::size_t checked_bytes = offsetof(SegmentHeader, crc);

}  // namespace

std::string encode_segment_header(SegmentHeader header, std::string_view topic_name) {
  header.name_bytes =
      static_cast<std::uint32_t>(topic_name.copy(header.name.data(), max_name_bytes));
  std::string bytes(sizeof header, '\0');
  store(bytes.data(), header);
  store(bytes.data() + checked_bytes, crc32c({bytes.data(), checked_bytes}));
  return bytes;
}

std::optional<SegmentHeader> decode_segment_header(std::string_view bytes) {
  if (bytes.size() < sizeof(SegmentHeader)) return std::nullopt;
  const auto header = load<SegmentHeader>(bytes.data());
  if (header.magic != SegmentHeader{}.magic || header.name_bytes > max_name_bytes ||
      header.crc != crc32c(bytes.substr(0, checked_bytes))) {
    return std::nullopt;
  }
  return header;
}

std::filesystem::path topics_directory(const std::filesystem::path& data_directory) {
  return data_directory / "topics";
}

std::filesystem::path topic_directory(const std::filesystem::path& data_directory,
                                      const Uuid& topic) {
  return topics_directory(data_directory) / topic.to_string();
}

std::string segment_file_name(SegmentId segment) { return fmt::format("{:012}.seg", raw(segment)); }

std::filesystem::path segment_path(const std::filesystem::path& data_directory, const Uuid& topic,
                                   SegmentId segment) {
  return topic_directory(data_directory, topic) / segment_file_name(segment);
}

}  // namespace runnel::format
