#include "tools/follow/mark.h"

#include <runnel/format/batch.h>

#include <algorithm>
#include <span>

namespace runnel::tools::follow {
namespace {

constexpr std::size_t lines_with_own_probe = 8;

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

Fit fit_of(FileContent& content, const Mark& mark) {
  const std::size_t probed = mark.probes.empty() ? 0 : mark.probes.back().end;
  std::string head = content.read(0, probed);
  // A mark of version 0.2.0 may have its one probe in zeros.
  if (mark.probes.size() > 1) head = without_padding(std::move(head));
  if (!agrees_with(head, mark.probes)) return Fit::none;
  const Fit as_a_part = probed > 0 && head.size() >= mark.probes[0].end ? Fit::shorter : Fit::none;
  if (head.size() < probed) return as_a_part;
  const std::size_t before = std::min<std::uint64_t>(mark.offset, checked_bytes);
  const std::string tail = content.read(mark.offset - before, before + 1);
  if (tail.size() < before) return as_a_part;
  if (checksum_behind(tail.substr(0, before)) != mark.tail_crc) return Fit::none;
  return tail.size() == before || tail.back() == '\0' ? Fit::exact : Fit::longer;
}

bool is_start_of(FileContent& copy, FileContent& original) {
  const auto is_alike = [&](std::uint64_t position, std::size_t bytes) {
    const std::string part = without_padding(copy.read(position, bytes));
    return part.empty() || part == original.read(position, part.size());
  };
  if (!is_alike(0, probed_bytes)) return false;
  const std::uint64_t length = copy.length();
  return length <= probed_bytes || is_alike(length - checked_bytes, checked_bytes);
}

}  // namespace runnel::tools::follow
