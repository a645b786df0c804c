#include "format/rewritten.h"

namespace runnel::format {
namespace {

void append_number(std::string& bytes, std::uint64_t number) {
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  bytes += static_cast<char>(number);
}

bool take_number(std::string_view& bytes, std::uint64_t& number) {
  number = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    number |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return true;
  }
  return false;
}

// Differences of times are taken modulo 2^64, so that none overflows.
std::uint64_t bits_of(Timestamp time) { return time.time_since_epoch().count(); }

}  // namespace

void append_runs(std::string& records, std::span<const Run> runs) {
  const std::size_t records_bytes = records.size();
  Run last;
  for (const Run& run : runs) {
    append_number(records, run.first_offset - last.end_offset());
    append_number(records, run.records);
    append_number(records, bits_of(run.commit_time) - bits_of(last.commit_time));
    last = run;
  }
  records.resize(padded(records.size() + sizeof(std::uint32_t)));
  store(&records[records.size() - sizeof(std::uint32_t)],
        static_cast<std::uint32_t>(records_bytes));
}

bool take_runs(std::string_view& payload, std::uint32_t records, std::vector<Run>& runs) {
  if (payload.size() < sizeof(std::uint32_t)) return false;
  payload.remove_suffix(sizeof(std::uint32_t));
  const std::size_t records_bytes = load<std::uint32_t>(payload.data() + payload.size());
  if (records_bytes > payload.size() || records > records_bytes / record_prefix_bytes) return false;
  std::string_view rest = payload.substr(records_bytes);
  payload = payload.substr(0, records_bytes);
  for (Run last; records > 0; records -= last.records) {
    std::uint64_t gap = 0;
    std::uint64_t count = 0;
    std::uint64_t later = 0;
    if (!take_number(rest, gap) || !take_number(rest, count) || !take_number(rest, later) ||
        count == 0 || count > records || gap > INT64_MAX || last.end_offset() > INT64_MAX - gap)
      return false;
    const std::chrono::nanoseconds time{
        static_cast<std::int64_t>(bits_of(last.commit_time) + later)};
    last = runs.emplace_back(
        Run{last.end_offset() + gap, static_cast<std::uint32_t>(count), Timestamp{time}});
  }
  return true;
}

}  // namespace runnel::format
