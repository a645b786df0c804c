// RC_PARAMS=seed=N repeats a run. RapidCheck prints the seed.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "producer/engine/flush.h"

namespace runnel::producer {
namespace {

/// Partition, key, value, headers and time. The flags say whether there is a key and a time.
using Sample = std::tuple<std::uint8_t, bool, std::string, std::string,
                          std::vector<std::pair<std::string, std::string>>, bool, std::int64_t>;
constexpr std::uint32_t partitions = 5;

Flush encode(const std::vector<Sample>& samples) {
  const auto pool = std::make_shared<BufferPool>(0);
  Flush flush{pool->take(0), {}};
  for (const auto& [partition, keyed, key, value, pairs, timed, time] : samples) {
    std::vector<Header> headers(pairs.size());
    std::ranges::transform(pairs, headers.begin(),
                           [](const auto& pair) { return Header{pair.first, pair.second}; });
    Record record{.value = value, .headers = headers};
    if (keyed) record.key = key;
    if (timed) record.timestamp = Timestamp{std::chrono::nanoseconds{time}};
    const std::size_t bytes = format::encoded_size(record, value.size());
    format::encode_record(flush.extend(bytes), record);
    flush.accept_record(partition % partitions, bytes);
  }
  flush.pack(*pool);
  flush.place({}, flush.packed_bytes());
  return flush;
}

std::string_view bytes_of(const Flush& flush, const format::Extent& extent) {
  return {flush.batches().data() + raw(extent.file_offset), extent.num_bytes};
}

RC_GTEST_PROP(Codec, RecordsComeBackAsTheyWentIn, ()) {
  const auto samples = *rc::gen::nonEmpty<std::vector<Sample>>();
  const Flush flush = encode(samples);
  std::array<const char*, partitions> next{};
  for (const format::Extent& extent : flush.extents()) {
    RC_ASSERT(!format::check_batch(bytes_of(flush, extent), {}, extent).has_value());
    next.at(extent.partition) = bytes_of(flush, extent).data() + sizeof(format::BatchHeader);
  }
  for (const auto& [partition, keyed, key, value, pairs, timed, time] : samples) {
    const char*& at = next.at(partition % partitions);
    format::StoredRecord record = format::decode_record(std::exchange(at, format::next_record(at)));
    bool same =
        record.value == value && (record.value.data() - flush.batches().data()) % 8 == 0 &&
        record.key == (keyed ? std::optional<std::string_view>{key} : std::nullopt) &&
        record.timestamp ==
            (timed ? std::optional{Timestamp{std::chrono::nanoseconds{time}}} : std::nullopt);
    for (const auto& [name, text] : pairs)
      same = same && format::take_header(record.packed_headers) == Header{name, text};
    RC_ASSERT(same && record.packed_headers.empty());
  }
}

RC_GTEST_PROP(Codec, AnyChangedByteIsCaught, ()) {
  const Flush flush = encode(*rc::gen::nonEmpty<std::vector<Sample>>());
  const format::Extent& extent = flush.extents().front();
  std::string bytes{bytes_of(flush, extent)};
  char& victim = bytes[*rc::gen::inRange<std::size_t>(0, bytes.size())];
  victim = static_cast<char>(victim ^ *rc::gen::nonZero<char>());
  RC_ASSERT(format::check_batch(bytes, {}, extent).has_value());
}

}  // namespace
}  // namespace runnel::producer
