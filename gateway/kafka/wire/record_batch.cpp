#include "gateway/kafka/wire/record_batch.h"

#include <runnel/format/batch.h>

namespace runnel::kafka {
namespace {

constexpr std::size_t header_bytes = 61;
constexpr std::size_t bytes_before_length_counts = 12;
constexpr std::size_t checksum_at = 17;
constexpr std::size_t checked_from = 21;
constexpr std::size_t last_delta_at = 23;
constexpr std::size_t sequence_at = 53;
constexpr std::int8_t batch_version = 2;
constexpr std::int16_t codec_bits = 0x07;
constexpr std::int16_t transactional_or_control = 0x30;
constexpr std::int64_t max_headers = 65'536;

std::string_view take_field(ByteReader& in) {
  const std::int64_t size = in.signed_number();
  return size < 0 ? absent : in.take(size);
}

std::int64_t length_of(std::string_view field) { return is_absent(field) ? -1 : std::ssize(field); }
std::size_t size_of_field(std::string_view field) {
  return size_of_signed(length_of(field)) + field.size();
}
char* put_field(char* to, std::string_view field) {
  return format::store_text(put_signed(to, length_of(field)), field);
}

}  // namespace

std::optional<Timestamp> from_milliseconds(std::int64_t time) {
  constexpr std::int64_t furthest = INT64_MAX / 1'000'000 - 1;
  if (time > furthest || time < -furthest) return std::nullopt;
  return Timestamp{std::chrono::milliseconds{time}};
}

std::int32_t first_sequence_in(std::string_view batch) {
  return batch.size() < header_bytes ? -1
                                     : ByteReader{batch.substr(sequence_at)}.number<std::int32_t>();
}

IncomingBatch::IncomingBatch(std::string_view bytes, Buffer& room) try {
  ByteReader in{bytes};
  in.number<std::int64_t>();
  const std::int64_t length = in.number<std::int32_t>();
  if (length > std::ssize(in.rest()) || length < 0)
    throw Refusal{Code::corrupt_message, "the batch is cut short"};
  const bool has_more = length < std::ssize(in.rest());
  in.number<std::int32_t>();
  if (in.number<std::int8_t>() != batch_version)
    throw Refusal{Code::invalid_record, "only record batches of version 2 are taken"};
  if (has_more) throw Refusal{Code::invalid_record, "a partition must have exactly one batch"};
  if (const auto checksum = in.number<std::uint32_t>(); checksum != format::crc32c(in.rest()))
    throw Refusal{Code::corrupt_message, "the batch does not match its checksum"};
  const auto attributes = in.number<std::int16_t>();
  if ((attributes & transactional_or_control) != 0)
    throw Refusal{Code::invalid_record, "Runnel does not offer Kafka's transactions"};
  const std::int64_t last_offset_delta = in.number<std::int32_t>();
  base_time_ = in.number<std::int64_t>();
  in.number<std::int64_t>();  // The latest time, which some clients leave unset.
  stamp_ = {in.number<std::int64_t>(), in.number<std::int16_t>(), in.number<std::int32_t>()};
  count_ = in.number<std::int32_t>();
  if (count_ <= 0 || count_ != last_offset_delta + 1)
    throw Malformed{"its count of records is 0, or does not fit its offsets"};
  if (stamp_.producer >= 0 && stamp_.first_sequence < 0) throw Malformed{"it has no sequence"};
  records_ = unpack(static_cast<Codec>(attributes & codec_bits), in.rest(), room);
  for_each([this](const Record& record) {
    if (record.value.size() + format::metadata_size(record) > max_record_bytes)
      throw Refusal{Code::message_too_large, "a record has more than 64 MiB"};
    stored_bytes_ += format::encoded_size(record, record.value.size());
    lacks_a_key_ = lacks_a_key_ || !record.key;
  });
} catch (const Malformed& defect) {
  throw Refusal{Code::invalid_record, "the batch is not valid: {}", defect.what()};
}

Record IncomingBatch::take_record(ByteReader& batch, std::vector<Header>& headers) const {
  ByteReader in{batch.take(batch.signed_number())};
  in.number<std::int8_t>();
  Record record;
  if (std::int64_t time = 0; !__builtin_add_overflow(base_time_, in.signed_number(), &time))
    record.timestamp = from_milliseconds(time);
  if (!record.timestamp)
    throw Refusal{Code::invalid_timestamp,
                  "a record's time is not between the years 1678 and 2261"};
  in.signed_number();  // Its offset follows from its place.
  if (const std::string_view key = take_field(in); !is_absent(key)) record.key = key;
  record.value = take_field(in);
  const std::int64_t count = in.signed_number();
  if (count < 0 || count > max_headers) throw Malformed{"a record has over 65,536 headers"};
  headers.clear();
  while (std::ssize(headers) < count) {
    headers.push_back({take_field(in), take_field(in)});
    if (is_absent(headers.back().name)) throw Malformed{"a header has no name"};
  }
  record.headers = headers;
  if (!in.rest().empty()) throw Malformed{"a record is longer than its fields"};
  return record;
}

std::string IncomingBatch::for_consumers() const {
  OutgoingBatch batch{0, records_.size()};
  Offset offset = 0;
  for_each([&](const Record& record) { batch.add(record, offset++); });
  return batch.finish(offset);
}

OutgoingBatch::OutgoingBatch(Offset first, std::size_t expected_bytes) : first_{first} {
  bytes_.reserve(header_bytes + expected_bytes);
  bytes_.resize(header_bytes);
}

void OutgoingBatch::add(const RecordView& record) {
  append(record, record.offset, to_milliseconds(record.timestamp));
}

void OutgoingBatch::add(const Record& record, Offset offset) {
  append(record, offset, to_milliseconds(record.timestamp.value_or(Timestamp{})));
}

template <class AnyRecord>
void OutgoingBatch::append(const AnyRecord& record, Offset offset, std::int64_t time) {
  if (count_++ == 0) base_time_ = latest_time_ = time;
  latest_time_ = std::max(latest_time_, time);
  const auto offset_delta = static_cast<std::int64_t>(offset - first_);
  const std::string_view key = record.key.value_or(absent);
  std::size_t size = 1 + size_of_signed(time - base_time_) + size_of_signed(offset_delta) +
                     size_of_field(key) + size_of_field(record.value);
  std::int64_t headers = 0;
  for (const Header header : record.headers) {
    size += size_of_field(header.name) + size_of_field(header.value);
    ++headers;
  }
  const auto length = static_cast<std::int64_t>(size + size_of_signed(headers));
  const std::size_t start = bytes_.size();
  bytes_.resize(start + size_of_signed(length) + length);
  char* to = put_signed(&bytes_[start], length) + 1;
  to = put_signed(put_signed(to, time - base_time_), offset_delta);
  to = put_signed(put_field(put_field(to, key), record.value), headers);
  for (const Header header : record.headers)
    to = put_field(put_field(to, header.name), header.value);
}

bool OutgoingBatch::stretch(std::string& batch, Offset end) {
  const auto first = ByteReader{batch}.number<Offset>();
  const auto last_delta = ByteReader{{&batch[last_delta_at], 4}}.number<std::uint32_t>();
  if (end <= first + last_delta + 1) return true;
  if (end - 1 - first > INT32_MAX) return false;
  put_number(&batch[last_delta_at], static_cast<std::int32_t>(end - 1 - first));
  put_number(&batch[checksum_at], format::crc32c(std::string_view{batch}.substr(checked_from)));
  return true;
}

std::string OutgoingBatch::finish(Offset end, Stamp stamp) {
  char* to = put_number(bytes_.data(), first_);
  to = put_number(to, static_cast<std::int32_t>(bytes_.size() - bytes_before_length_counts));
  to = put_number(put_number<std::int32_t>(to, -1), batch_version);
  to = put_number<std::int16_t>(to + sizeof(std::uint32_t), 0);
  to = put_number(to, static_cast<std::int32_t>(end - 1 - first_));
  to = put_number(put_number(to, base_time_), latest_time_);
  to = put_number(put_number(put_number(to, stamp.producer), stamp.epoch), stamp.first_sequence);
  put_number(to, count_);
  put_number(&bytes_[checksum_at], format::crc32c(std::string_view{bytes_}.substr(checked_from)));
  return std::move(bytes_);
}

}  // namespace runnel::kafka
