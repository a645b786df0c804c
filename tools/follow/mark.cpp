#include "tools/follow/mark.h"

#include <runnel/format/batch.h>

#include <algorithm>
#include <span>

namespace runnel::tools::follow {
namespace {

constexpr std::size_t lines_with_own_probe = 8;
constexpr std::size_t bytes_per_checksum = 256_KiB;

std::string without_padding(std::string bytes) {
  bytes.resize(bytes.find_last_not_of('\0') + 1);
  return bytes;
}

}  // namespace

std::uint32_t checksum_behind(std::string_view bytes) {
  return format::crc32c(bytes.substr(bytes.size() - std::min(bytes.size(), checked_bytes)));
}

std::uint32_t checksum_at(FileContent& content, std::uint64_t place) {
  const std::size_t bytes = std::min<std::uint64_t>(place, checked_bytes);
  return checksum_behind(content.read(place - bytes, bytes));
}

std::uint32_t running_checksum(std::string_view bytes, std::uint32_t so_far) {
  for (std::size_t start = 0;
       (start = bytes.find_first_not_of('\0', start)) != std::string_view::npos;) {
    const std::string_view run = bytes.substr(start, bytes.find('\0', start) - start);
    so_far = format::crc32c(run, so_far);
    start += run.size();
  }
  return so_far;
}

std::uint32_t running_checksum(FileContent& content, std::uint64_t first, std::uint64_t end,
                               std::uint32_t so_far) {
  while (first < end) {
    const std::string bytes = content.read(first, std::min(end - first, bytes_per_checksum));
    if (bytes.empty()) break;
    so_far = running_checksum(bytes, so_far);
    first += bytes.size();
    if (bytes.back() == '\0') first = content.find_data(first, end).value_or(end);
  }
  return so_far;
}

Probes probes_of(std::string_view head) {
  // Zeros behind the first data may yet be written over.
  head = head.substr(0, head.find('\0', head.find_first_not_of('\0')));
  const std::size_t last = head.rfind('\n') + 1;
  Probes probes;
  for (std::size_t end = 0; end < last;) {
    const std::size_t stride = probes.size() < lines_with_own_probe ? 0 : end / 2;
    end = head.find('\n', std::min(end + stride, last - 1)) + 1;
    probes.push_back({static_cast<std::uint32_t>(end), checksum_behind(head.substr(0, end))});
  }
  return probes;
}

bool agrees_with(std::string_view head, const Probes& probes) {
  return std::ranges::all_of(probes, [&](const Probe& probe) {
    return probe.end > head.size() || checksum_behind(head.substr(0, probe.end)) == probe.crc;
  });
}

bool may_start_alike(const Probes& one, const Probes& other) {
  std::size_t count = std::min(one.size(), other.size());
  // Version 0.2.0 cut a long first line's probe short.
  if (count == 0 || one[0].end == checked_bytes || other[0].end == checked_bytes) return true;
  // The last probe lies wherever the file happened to end.
  if (count > lines_with_own_probe) --count;
  return std::ranges::equal(std::span{one}.first(count), std::span{other}.first(count));
}

Fit fit_of(FileContent& content, const Mark& mark, Compare compare) {
  const std::size_t probed = mark.probes.empty() ? 0 : mark.probes.back().end;
  std::string head = content.read(0, probed);
  // A mark of version 0.2.0 may have its one probe in zeros.
  if (mark.probes.size() > 1) head = without_padding(std::move(head));
  if (!agrees_with(head, mark.probes)) return Fit::none;
  const Fit as_a_part = probed > 0 && head.size() >= mark.probes[0].end ? Fit::shorter : Fit::none;
  if (head.size() < probed) return as_a_part;
  const std::size_t before = std::min<std::uint64_t>(mark.offset, checked_bytes);
  // The start is read before the tail, since going back in a compressed file is slow.
  std::optional<std::uint32_t> start;
  if (compare == Compare::whole && mark.has_whole_crc)
    start = running_checksum(content, 0, mark.offset - before, 0);
  const std::string tail = content.read(mark.offset - before, before + 1);
  if (tail.size() < before) return as_a_part;
  if (checksum_behind(tail.substr(0, before)) != mark.tail_crc) return Fit::none;
  if (start && running_checksum(tail.substr(0, before), *start) != mark.whole_crc) return Fit::none;
  return tail.size() == before || tail.back() == '\0' ? Fit::exact : Fit::longer;
}

bool is_start_of(FileContent& copy, FileContent& original) {
  constexpr std::uint64_t no_end = std::numeric_limits<std::uint64_t>::max();
  for (std::optional<std::uint64_t> position = 0; position;
       position = copy.find_data(*position + probed_bytes, no_end)) {
    const std::string part = without_padding(copy.read(*position, probed_bytes));
    if (!part.empty() && part != original.read(*position, part.size())) return false;
  }
  return true;
}

}  // namespace runnel::tools::follow
