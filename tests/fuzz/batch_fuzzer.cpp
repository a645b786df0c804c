#include <runnel/format/segment.h>

#include <cstdlib>
#include <vector>

// Whatever check_batch() accepts must decode within its bounds, and need no more room when encoded
// again. NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace runnel;
  const std::string_view input{reinterpret_cast<const char*>(data), size};
  std::ignore = format::decode_segment_header(input);
  std::ignore = format::check_batch(input, {}, {0, 1, size, {}});
  if (size < 3) return 0;

  // No fuzzer guesses a checksum, so the input is given good ones. It starts with the count and
  // the codec.
  const std::uint32_t count = data[0];
  std::vector<char> batch(sizeof(format::BatchHeader) + size - 2);
  input.substr(2).copy(&batch[sizeof(format::BatchHeader)], size);
  format::seal_batch(batch.data(), {.codec = data[1],
                                    .record_count = count,
                                    .payload_bytes = static_cast<std::uint32_t>(size - 2)});
  format::BatchContent content;
  if (format::check_batch({batch.data(), batch.size()}, {}, {0, count, batch.size(), {}}, content))
    return 0;

  const char* at = content.records.data();
  for (std::uint32_t index = 0; index < count; ++index, at = format::next_record(at)) {
    format::StoredRecord stored = format::decode_record(at);
    std::vector<Header> headers;
    while (!stored.packed_headers.empty())
      headers.push_back(format::take_header(stored.packed_headers));
    const Record record{stored.key, stored.value, headers, stored.timestamp, {}};
    std::vector<char> again(format::encoded_size(record, record.value.size()));
    format::encode_record(again.data(), record);
    if (at + again.size() > format::next_record(at)) std::abort();
  }
  if (at != content.records.data() + content.records.size()) std::abort();
  return 0;
}
