#pragma once

#include <runnel/format/ids.h>

#include <bit>
#include <cstddef>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>

namespace runnel {

/// The most that a record's value, key and headers may take together.
inline constexpr std::size_t max_record_bytes = std::size_t{64} << 20;

namespace format {
alignas(8) inline constexpr char absent_mark = 0;
}

/// As a record's value it makes a tombstone, and a header's value may be absent too. It is empty,
/// and stays absent for as long as it is passed on as a view.
inline constexpr std::string_view absent{&format::absent_mark, &format::absent_mark};
inline bool is_absent(std::string_view value) { return value.data() == absent.data(); }

struct Header {
  std::string_view name;
  std::string_view value;
  bool operator==(const Header&) const = default;
};

/// A record to write. It refers to the caller's bytes, which are copied during the write call.
struct Record {
  std::optional<std::string_view> key{};
  std::string_view value{};
  std::span<const Header> headers{};
  /// The event time. Without one, the record has the time of its batch.
  std::optional<Timestamp> timestamp{};
  /// Overrides the writer's partitioner.
  std::optional<std::uint32_t> partition{};
};

/// The record codec. It is inline because it runs once for each record.
namespace format {

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

inline constexpr std::size_t record_prefix_bytes = 8;
inline constexpr std::size_t header_prefix_bytes = 8;
inline constexpr std::uint32_t has_key = 1U << 28;
inline constexpr std::uint32_t has_timestamp = 1U << 29;
inline constexpr std::uint32_t has_headers = 1U << 30;
inline constexpr std::uint32_t lacks_value = 1U << 31;
/// In place of the size of a header's value.
inline constexpr std::uint32_t absent_size = UINT32_MAX;
inline constexpr std::uint32_t extras_size_mask = has_key - 1;

constexpr std::size_t padded(std::size_t bytes) { return (bytes + 7) & ~std::size_t{7}; }

template <class T>
T load(const char* from) {
  T value{};
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
char* store(char* to, const T& value) {
  std::memcpy(to, &value, sizeof value);
  return to + sizeof value;
}

inline char* store_text(char* to, std::string_view text) { return to + text.copy(to, text.size()); }

inline std::size_t headers_size(std::span<const Header> headers) {
  std::size_t bytes = 0;
  for (const Header& header : headers) {
    bytes += header_prefix_bytes + header.name.size() + header.value.size();
  }
  return bytes;
}

/// The bytes of key and headers, which count towards max_record_bytes beside the value.
inline std::size_t metadata_size(const Record& record) {
  return (record.key ? record.key->size() : 0) + headers_size(record.headers);
}

inline std::size_t extras_size(const Record& record) {
  return metadata_size(record) + (record.timestamp ? sizeof(std::int64_t) : 0) +
         (record.headers.empty() ? 0 : sizeof(std::uint32_t));
}

inline std::size_t encoded_size(const Record& record, std::size_t value_bytes) {
  return padded(record_prefix_bytes + value_bytes + extras_size(record));
}

/// Writes all of a record but its value into encoded_size() bytes. Returns where the value goes.
inline char* encode_around_value(char* out, const Record& record, std::size_t value_bytes) {
  const std::size_t extras = extras_size(record);
  const std::uint32_t flags = (record.key ? has_key : 0) | (record.timestamp ? has_timestamp : 0) |
                              (record.headers.empty() ? 0 : has_headers) |
                              (value_bytes == 0 && is_absent(record.value) ? lacks_value : 0);
  // The padding must not carry old memory into the file.
  store(out + padded(value_bytes + extras), std::uint64_t{0});
  out = store(out, static_cast<std::uint32_t>(value_bytes));
  char* const value = store(out, static_cast<std::uint32_t>(extras) | flags);
  out = value + value_bytes;
  if (record.timestamp) out = store(out, record.timestamp->time_since_epoch().count());
  if (!record.headers.empty()) {
    out = store(out, static_cast<std::uint32_t>(headers_size(record.headers)));
    for (const Header& header : record.headers) {
      out = store(out, static_cast<std::uint32_t>(header.name.size()));
      out = store(out, is_absent(header.value) ? absent_size
                                               : static_cast<std::uint32_t>(header.value.size()));
      out = store_text(store_text(out, header.name), header.value);
    }
  }
  if (record.key) store_text(out, *record.key);
  return value;
}

inline void encode_record(char* out, const Record& record) {
  store_text(encode_around_value(out, record, record.value.size()), record.value);
}

/// A stored record's fields, as views into its batch.
struct StoredRecord {
  std::string_view value;
  std::optional<std::string_view> key;
  std::string_view packed_headers;
  std::optional<Timestamp> timestamp;
};

// The functions below trust their input: use them only on a batch that check_batch() accepted.

inline const char* next_record(const char* record) {
  const std::size_t extras = load<std::uint32_t>(record + 4) & extras_size_mask;
  return record + padded(record_prefix_bytes + load<std::uint32_t>(record) + extras);
}

inline StoredRecord decode_record(const char* record) {
  StoredRecord result;
  result.value = {record + record_prefix_bytes, load<std::uint32_t>(record)};
  const auto word = load<std::uint32_t>(record + 4);
  const char* at = result.value.data() + result.value.size();
  const char* const end = at + (word & extras_size_mask);
  if ((word & lacks_value) != 0) result.value = absent;
  if ((word & has_timestamp) != 0) {
    result.timestamp = Timestamp{std::chrono::nanoseconds{load<std::int64_t>(at)}};
    at += sizeof(std::int64_t);
  }
  if ((word & has_headers) != 0) {
    result.packed_headers = {at + sizeof(std::uint32_t), load<std::uint32_t>(at)};
    at += sizeof(std::uint32_t) + result.packed_headers.size();
  }
  if ((word & has_key) != 0) result.key = std::string_view{at, end};
  return result;
}

/// Removes the first header from `packed` and returns it.
inline Header take_header(std::string_view& packed) {
  const std::size_t name_bytes = load<std::uint32_t>(packed.data());
  const std::size_t value_bytes = load<std::uint32_t>(packed.data() + 4);
  const char* const name = packed.data() + header_prefix_bytes;
  const std::string_view value =
      value_bytes == absent_size ? absent : std::string_view{name + name_bytes, value_bytes};
  packed.remove_prefix(header_prefix_bytes + name_bytes + value.size());
  return {{name, name_bytes}, value};
}

}  // namespace format
}  // namespace runnel
