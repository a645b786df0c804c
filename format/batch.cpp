#include <isa-l/crc.h>
#include <runnel/format/batch.h>

#include "format/packing.h"
#include "format/rewritten.h"

namespace runnel::format {
namespace {

constexpr std::size_t checked_header_bytes = offsetof(BatchHeader, header_crc);

bool headers_are_sound(std::string_view packed) {
  while (packed.size() >= header_prefix_bytes) {
    const auto value_bytes = load<std::uint32_t>(packed.data() + 4);
    const std::size_t bytes = header_prefix_bytes + load<std::uint32_t>(packed.data()) +
                              (value_bytes == absent_size ? 0 : value_bytes);
    if (bytes > packed.size()) return false;
    packed.remove_prefix(bytes);
  }
  return packed.empty();
}

bool extras_are_sound(std::uint32_t word, std::string_view extras) {
  if ((word & has_timestamp) != 0) {
    if (extras.size() < sizeof(std::int64_t)) return false;
    extras.remove_prefix(sizeof(std::int64_t));
  }
  if ((word & has_headers) != 0) {
    if (extras.size() < sizeof(std::uint32_t)) return false;
    const std::size_t bytes = load<std::uint32_t>(extras.data());
    extras.remove_prefix(sizeof(std::uint32_t));
    if (bytes > extras.size() || !headers_are_sound(extras.substr(0, bytes))) return false;
    extras.remove_prefix(bytes);
  }
  return (word & has_key) != 0 || extras.empty();
}

bool records_are_sound(std::string_view payload, std::uint32_t count) {
  while (count > 0) {
    if (payload.size() < record_prefix_bytes) return false;
    const auto prefix = load<std::uint64_t>(payload.data());
    const std::size_t value_end = record_prefix_bytes + load<std::uint32_t>(payload.data());
    const auto word = load<std::uint32_t>(payload.data() + 4);
    const std::size_t extras = word & extras_size_mask;
    const std::size_t bytes = padded(value_end + extras);
    if (bytes > payload.size() || ((word & lacks_value) != 0 && value_end != record_prefix_bytes))
      return false;
    if (word != 0 && !extras_are_sound(word, {payload.data() + value_end, extras})) return false;
    // Those with the same prefix are as sound, and where each starts is known before it is loaded.
    do {
      payload.remove_prefix(bytes);
    } while (--count > 0 && (word & has_headers) == 0 && bytes <= payload.size() &&
             load<std::uint64_t>(payload.data()) == prefix);
  }
  return payload.empty();
}

std::optional<std::string_view> unpack_records(BatchContent& content) {
  const auto size = unpacked_size(content.records);
  if (!size) return "the batch claims a size that it cannot have";
  const std::shared_ptr<void> memory{::operator new(*size),
                                     [](void* bytes) { ::operator delete(bytes); }};
  const std::span plain{static_cast<char*>(memory.get()), *size};
  if (!unpack(content.header.compression(), content.records, plain))
    return "the records cannot be decompressed";
  content.records = {plain.data(), plain.size()};
  content.unpacked = memory;
  return std::nullopt;
}

}  // namespace

std::uint32_t crc32c(std::string_view bytes, std::uint32_t so_far) {
  // ISA-L only reads the buffer. The seed of all ones keeps a run of zeros from passing.
  auto* data = reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data()));
  return ~crc32_iscsi(data, static_cast<int>(bytes.size()), ~so_far);
}

void seal_batch(char* batch, BatchHeader header) {
  header.payload_crc = crc32c({batch + sizeof header, header.payload_bytes});
  store(batch, header);
  store(batch + checked_header_bytes, crc32c({batch, checked_header_bytes}));
}

std::optional<BatchHeader> decode_batch_header(std::string_view bytes) {
  if (bytes.size() < sizeof(BatchHeader)) return std::nullopt;
  const auto header = load<BatchHeader>(bytes.data());
  if (header.magic != BatchHeader{}.magic ||
      header.header_crc != crc32c(bytes.substr(0, checked_header_bytes))) {
    return std::nullopt;
  }
  return header;
}

std::optional<std::string_view> check_batch(std::string_view bytes, SegmentId segment,
                                            const Extent& extent, BatchContent& content) {
  if (bytes.size() < extent.num_bytes) return "the file ends before the batch does";
  const auto header = decode_batch_header(bytes);
  if (!header) return "the batch header fails its checksum";
  if (header->format_version > version || header->compression() > Compression::zstd)
    return newer_batch;
  if (header->segment != segment || header->position != extent.file_offset ||
      header->partition != extent.partition || header->record_count != extent.new_records ||
      header->batch_bytes() != extent.num_bytes) {
    return "the batch is not the one that was committed";
  }
  content = {*header, bytes.substr(sizeof(BatchHeader), header->payload_bytes)};
  if (header->payload_crc != crc32c(content.records)) return "the records fail their checksum";
  if (header->compression() != Compression::none) {
    if (const auto defect = unpack_records(content)) return defect;
  }
  if ((header->is_rewritten() && !take_runs(content.records, header->record_count, content.runs)) ||
      !records_are_sound(content.records, header->record_count))
    return "the records are malformed";
  return std::nullopt;
}

std::optional<std::string_view> check_batch(std::string_view bytes, SegmentId segment,
                                            const Extent& extent) {
  BatchContent content;
  if (const auto defect = check_batch(bytes, segment, extent, content)) return defect;
  if (content.unpacked) return "the batch is compressed: check it with a BatchContent";
  return std::nullopt;
}

}  // namespace runnel::format
