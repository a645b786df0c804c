#include "tools/follow/marked_file.h"

#include <runnel/format/record.h>

#include <algorithm>

#include "stream/base/errors.h"

namespace runnel::tools::follow {
namespace {

constexpr std::size_t bytes_per_read = 1_MiB;
constexpr std::size_t most_lines_per_read = 20'000;
constexpr std::uint64_t no_end = std::numeric_limits<std::uint64_t>::max();
constexpr std::size_t nowhere = std::string_view::npos;

/// Where padding starts: a long run of zeros, or one that ends the file.
std::size_t find_padding(std::string_view text, std::size_t from, bool ends_file) {
  constexpr std::size_t shortest_padding = 256;
  for (std::size_t zero = text.find('\0', from); zero != nowhere;) {
    const std::string_view run = text.substr(zero, shortest_padding);
    const std::size_t length = run.find_first_not_of('\0');
    if (length == nowhere) return run.size() == shortest_padding || ends_file ? zero : nowhere;
    zero = text.find('\0', zero + length);
  }
  return nowhere;
}

std::string_view without_leading_zeros(std::string_view line) {
  return line.substr(std::min(line.find_first_not_of('\0'), line.size()));
}

}  // namespace

struct MarkedFile::Window {
  /// The bytes that the mark's checksum covers, and then new ones up to any padding.
  std::string text;
  std::size_t start = 0;
  bool meets_padding = false;
  bool ends_data = false;
};

MarkedFile MarkedFile::of(Sighting& sighting, Mark::Role role, Moment now) {
  MarkedFile file{{.modified = sighting.status.modified,
                   .size = sighting.status.size,
                   .role = role,
                   .probes = sighting.probes()}};
  file.attach(sighting.path, sighting.status, now);
  file.is_followed = sighting.is_followed;
  sighting.is_claimed = true;
  return file;
}

void MarkedFile::attach(const std::string& path, const FileStatus& listed, Moment now) {
  if (!listed.is_same_file(status)) {
    if (open_content && !open_content->status().is_same_file(listed)) open_content.reset();
    last_growth = now;
    is_caught_up_ = false;
  }
  if (!mark.is_up_to_date(listed)) {
    is_caught_up_ = false;
    mark.is_finished = mark.is_read_to_end = false;
  }
  status = listed;
  mark.inode = listed.inode;
  mark.born = listed.born;
  mark.is_lost = false;
  mark.path = path;
}

FileContent& MarkedFile::content() {
  if (!open_content) open_content.emplace(mark.path, status);
  return *open_content;
}

bool MarkedFile::still_holds_mark() try {
  return fit_of(content(), mark) >= Fit::longer;
} catch (const Unreadable&) {
  return false;
}

void MarkedFile::rest(bool is_wanted) {
  if (!open_content || status.links == 0) return;
  const bool is_plain = open_content->packing() == Packing::plain;
  // Closing a compressed file in its middle would mean unpacking its start again.
  if (!is_plain && !is_caught_up_ && mark.offset > 0 && is_wanted) return;
  open_content->rest();
  if (!is_wanted || open_content->is_one_too_many()) open_content.reset();
}

bool MarkedFile::may_be_written(Moment now) const {
  return open_content && open_content->has_writer().value_or(now - last_growth < removed_file_time);
}

// Writing through a mapping need not move a file's times.
bool MarkedFile::may_have_news() const {
  if (mark.is_finished) return is_padded_;
  return !is_caught_up_ || is_padded_ || (mark.role != Mark::Role::current && !is_held);
}

MarkedFile::Progress MarkedFile::read_lines(const FileStatus& latest, Moment now,
                                            const Visit& visit) {
  if (!mark.is_up_to_date(latest)) last_growth = now;
  const bool is_plain = content().packing() == Packing::plain;
  // An append moves the time before the size, so the size is asked for again.
  if (is_plain && mark.is_changed_in_place(latest) && content().status().size == latest.size &&
      fit_of(content(), mark, Compare::whole) < Fit::longer)
    return Progress::is_changed;
  const bool is_quiet = now - last_growth > quiet_time;
  // Padding can be long, and what is written behind it nearly always makes the file longer.
  const bool may_search = latest.size != searched_.size || (is_quiet && latest != searched_);
  const std::uint64_t before = mark.offset;
  status = latest;
  is_held = false;
  const Progress progress =
      read_window(!is_plain || (is_quiet && mark.role != Mark::Role::current), may_search, visit);
  if (progress == Progress::is_changed) return progress;
  if (mark.offset != before) last_growth = now;
  mark.size = latest.size;
  mark.modified = latest.modified;
  is_caught_up_ = progress == Progress::at_end;
  if (is_caught_up_ && is_quiet && content().is_cut_off()) {
    mark.is_finished = true;
    throw Unreadable{make_error(ErrorCode::damaged,
                                "{} is damaged or cut off: any lines after byte {} of what it "
                                "holds are not shipped",
                                quote(mark.path), mark.offset)};
  }
  if (content().is_cut_off()) is_caught_up_ = false;
  return progress;
}

/// Nothing if the file has changed. One read has the old bytes too, so that cannot go unnoticed.
std::optional<MarkedFile::Window> MarkedFile::fetch() {
  const bool is_plain = content().packing() == Packing::plain;
  const std::uint64_t unread = is_plain ? status.size - std::min(status.size, mark.offset) : no_end;
  Window window{.start = std::min<std::uint64_t>(mark.offset, checked_bytes)};
  const std::uint64_t position = mark.offset - window.start;
  for (std::size_t bytes = is_padded_ && is_caught_up_ ? 1_KiB : bytes_per_read;;
       bytes = std::min<std::size_t>(bytes * 4, max_record_bytes + 1)) {
    window.text = content().read(position, window.start + std::min<std::uint64_t>(bytes, unread));
    const std::string_view text = window.text;
    if (text.size() < window.start ||
        checksum_behind(text.substr(0, window.start)) != mark.tail_crc)
      return std::nullopt;
    const bool ends_file = bytes >= unread || text.size() < window.start + bytes;
    const std::size_t padding = find_padding(text, window.start, ends_file);
    window.meets_padding = padding != nowhere;
    window.ends_data = ends_file || window.meets_padding;
    if (window.meets_padding) window.text.resize(padding);
    if (window.ends_data || text.find('\n', window.start) != nowhere || bytes > max_record_bytes)
      break;
  }
  // Zeros before a newline may be bytes that were being written while they were read.
  if (is_plain && window.text.find('\0', window.start) != nowhere &&
      content().read(position, window.text.size()) != window.text)
    return Window{.text = window.text.substr(0, window.start), .start = window.start};
  return window;
}

/// Whether they hold. A young file gains some as it grows.
bool MarkedFile::check_probes() {
  if (content().packing() != Packing::plain) return true;
  const bool is_young = mark.offset < probed_bytes;
  const std::size_t known = mark.probes.empty() ? 0 : mark.probes[0].end;
  const std::string head = content().read(0, is_young ? probed_bytes : known);
  if (!agrees_with(head, mark.probes) || head.size() < known) return false;
  if (!is_young) return true;
  if (!mark.probes.empty() && head.size() < mark.probes.back().end) return false;
  Probes probes = probes_of(head);
  if (probes.empty()) return true;
  // A survey must judge its first lines, since it may be a copy that is being made.
  if (mark.is_blank() && mark.role == Mark::Role::current) return false;
  mark.probes = std::move(probes);
  return true;
}

MarkedFile::Progress MarkedFile::read_window(bool is_last_call, bool may_search,
                                             const Visit& visit) {
  const std::optional<Window> window = fetch();
  if (!window) return Progress::is_changed;
  const std::string_view text = window->text;
  const bool is_news = text.size() > window->start || !mark.is_up_to_date(status);
  if (is_news && !check_probes()) return Progress::is_changed;
  if (is_news) mark.is_finished = false;
  is_padded_ = window->meets_padding && content().packing() == Packing::plain;
  const std::string_view rest = text.substr(std::max(text.rfind('\n') + 1, window->start));
  const std::uint64_t end = mark.offset + text.size() - window->start;
  mark.is_read_to_end = false;
  if (!visit_lines(text, window->start, visit))
    return is_held ? Progress::at_end : Progress::has_more;
  if (rest.size() > max_record_bytes) return pass_long_line(is_last_call, visit);
  if (!window->ends_data) return Progress::has_more;
  return read_end(rest, end, window->meets_padding && (may_search || is_last_call), is_last_call,
                  visit);
}

/// `rest` is what follows the last whole line, up to `end`, where the file ends or padding starts.
MarkedFile::Progress MarkedFile::read_end(std::string_view rest, std::uint64_t end,
                                          bool searches_padding, bool is_last_call,
                                          const Visit& visit) {
  std::optional<std::uint64_t> next;
  if (searches_padding && !mark.is_finished) {
    const std::uint64_t padding_start = end;
    next = content().find_data(padding_start, no_end);
    searched_ = status;
    // A program that is writing over the padding has passed its start by now.
    if (next && content().read(end, 1) != std::string(1, '\0')) return Progress::has_more;
    if (next && content().find_data(end, *next).value_or(*next) != *next) return Progress::has_more;
  }
  mark.is_read_to_end = !next && rest.empty();
  if (!next && (!is_last_call || content().is_cut_off())) return Progress::at_end;
  if (const std::string_view line = without_leading_zeros(rest); !line.empty() && !visit(line)) {
    is_held = true;
    return Progress::at_end;
  }
  if (next || !rest.empty()) move_to(next.value_or(end));
  mark.is_finished = mark.is_read_to_end = !next;
  return next ? Progress::has_more : Progress::at_end;
}

/// Returns whether all were taken.
bool MarkedFile::visit_lines(std::string_view text, std::size_t start, const Visit& visit) {
  const std::size_t first = start;
  std::size_t end = text.find('\n', start);
  for (std::size_t lines = 0; end != nowhere && lines < most_lines_per_read; ++lines) {
    is_held = !visit(without_leading_zeros(text.substr(start, end - start)));
    if (is_held) break;
    mark.offset += end + 1 - start;
    start = end + 1;
    end = text.find('\n', start);
  }
  mark.tail_crc = checksum_behind(text.substr(0, start));
  mark.whole_crc = running_checksum(text.substr(first, start - first), mark.whole_crc);
  return end == nowhere;
}

// The mark stays before the line until its end is there, or its rest would pass for a line.
MarkedFile::Progress MarkedFile::pass_long_line(bool is_last_call, const Visit& visit) {
  std::uint64_t position = mark.offset + max_record_bytes;
  for (bool has_ended = false; !has_ended;) {
    const std::string bytes = content().read(position, bytes_per_read);
    if (bytes.empty() && !is_last_call) return Progress::at_end;
    const std::size_t end = bytes.find('\n');
    has_ended = bytes.empty() || end != nowhere;
    position += end == nowhere ? bytes.size() : end + 1;
  }
  visit(std::nullopt);
  move_to(position);
  return Progress::has_more;
}

void MarkedFile::move_to(std::uint64_t offset) {
  const std::uint32_t whole = running_checksum(content(), mark.offset, offset, mark.whole_crc);
  mark.tail_crc = checksum_at(content(), offset);
  mark.whole_crc = whole;
  mark.offset = offset;
}

}  // namespace runnel::tools::follow
