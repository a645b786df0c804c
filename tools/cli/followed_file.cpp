#include "tools/cli/followed_file.h"

#include <fcntl.h>
#include <runnel/format/batch.h>
#include <runnel/units.h>

#include <algorithm>
#include <set>

#include "stream/base/errors.h"
#include "tools/cli/output.h"

namespace runnel::tools {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_head_bytes = 1_KiB;
constexpr std::size_t most_tail_bytes = 1_KiB;
constexpr std::size_t bytes_per_read = 1_MiB;
constexpr std::size_t most_lines_per_read = 20'000;
// A program may go on writing to a file for a while after it was renamed.
constexpr auto quiet_time = 5s;
constexpr std::size_t rotated_files_kept_open = 2;

std::string_view tail_of(std::string_view bytes) {
  return bytes.substr(bytes.size() - std::min(bytes.size(), most_tail_bytes));
}

bool is_stamp(std::string_view text) {
  return text.find_first_of(".-_") == 0 && text.find_first_of("0123456789") == 1 &&
         text.find_first_not_of("0123456789.-_:TZ") == std::string_view::npos;
}

}  // namespace

bool is_rotated_form(const fs::path& path, const fs::path& original) {
  const std::string_view name = path.native();
  if (name.starts_with(original.native())) return is_stamp(name.substr(original.native().size()));
  const std::string extension = original.extension();
  const std::size_t stem = original.native().size() - extension.size();
  if (!name.starts_with(original.native().substr(0, stem)) ||
      !name.substr(stem).ends_with(extension))
    return false;
  // Not any number, since worker-1.log and worker.4711.log are other programs' files.
  const std::string_view stamp = name.substr(stem, name.size() - stem - extension.size());
  constexpr std::size_t shortest_date = 9;
  return is_stamp(stamp) &&
         (stamp.size() >= shortest_date || (stamp[0] == '.' && stamp.size() <= 4));
}

std::int64_t FollowedFile::Source::changed_ns() const {
  return status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
}

std::string FollowedFile::Source::read(std::uint64_t position, std::size_t bytes) const {
  std::string text(bytes, '\0');
  const ssize_t count = ::pread(fd.get(), text.data(), bytes, static_cast<off_t>(position));
  if (count < 0) throw file_error("read", name, errno);
  text.resize(count);
  return text;
}

bool FollowedFile::Source::starts_like(const Mark& other) const {
  return format::crc32c(read(0, other.head_bytes)) == other.head_crc;
}

bool FollowedFile::Source::continues(const Mark& other) const {
  const std::size_t bytes = std::min<std::uint64_t>(other.offset, most_tail_bytes);
  return size() >= other.offset && starts_like(other) &&
         format::crc32c(read(other.offset - bytes, bytes)) == other.tail_crc;
}

bool FollowedFile::Source::is_start_of(const Source& other) const {
  const std::size_t bytes = std::min<std::uint64_t>(size(), most_tail_bytes);
  return size() <= other.size() && read(size() - bytes, bytes) == other.read(size() - bytes, bytes);
}

bool FollowedFile::Source::may_be_copy_of(const Source& original) const {
  const std::chrono::nanoseconds age =
      std::chrono::system_clock::now().time_since_epoch() - 1ns * changed_ns();
  return std::chrono::abs(age) <= (size() == 0 ? 1s : quiet_time) && is_start_of(original);
}

void FollowedFile::Source::note_head() {
  const std::string head = read(0, most_head_bytes);
  mark.head_bytes = static_cast<std::uint32_t>(std::min(head.find('\n'), head.size() - 1) + 1);
  mark.head_crc = format::crc32c(head.substr(0, mark.head_bytes));
}

// A program that does not append goes on at its old position after its file was cut short.
void FollowedFile::Source::pass_hole() {
  if (read(0, 1) != std::string(1, '\0')) return;
  for (off_t start = ::lseek(fd.get(), 0, SEEK_DATA); start >= 0; start += bytes_per_read) {
    const std::string bytes = read(start, bytes_per_read);
    if (bytes.empty()) return;
    if (const std::size_t zeros = bytes.find_first_not_of('\0'); zeros != std::string::npos) {
      if (start + zeros > size()) return;
      mark.offset = start + zeros;
      const std::string tail(std::min<std::uint64_t>(mark.offset, most_tail_bytes), '\0');
      mark.head_bytes = static_cast<std::uint32_t>(tail.size());
      mark.head_crc = mark.tail_crc = format::crc32c(tail);
      return;
    }
  }
}

std::optional<FollowedFile::Source> FollowedFile::open(const fs::path& path) {
  Source source{Descriptor{::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)}, path};
  if (!source.fd && errno != ENOENT) throw file_error("open", path, errno);
  if (!source.fd || ::fstat(source.fd.get(), &source.status) != 0 ||
      !S_ISREG(source.status.st_mode))
    return std::nullopt;
  source.mark.inode = source.status.st_ino;
  return source;
}

FollowedFile::FollowedFile(fs::path path, std::string_view place, BadLines bad_lines)
    : path_{std::move(path)}, bad_lines_{bad_lines} {
  if (place.size() < sizeof horizon_ns_) {
    for (const fs::directory_entry& entry : fs::directory_iterator{path_.parent_path()}) {
      Source older;
      if (is_rotated_form(entry.path(), path_) && ::stat(entry.path().c_str(), &older.status) == 0)
        horizon_ns_ = std::max(horizon_ns_, older.changed_ns());
    }
    return;
  }
  horizon_ns_ = format::load<std::int64_t>(place.data());
  std::vector<Mark> marks;
  for (place.remove_prefix(sizeof horizon_ns_); place.size() >= sizeof(Mark);
       place.remove_prefix(sizeof(Mark)))
    marks.push_back(format::load<Mark>(place.data()));
  survey(std::move(marks));
}

std::string FollowedFile::place() const {
  std::string bytes{reinterpret_cast<const char*>(&horizon_ns_), sizeof horizon_ns_};
  for (const Source& source : sources_) {
    if (source.mark.offset > 0)
      bytes.append(reinterpret_cast<const char*>(&source.mark), sizeof(Mark));
  }
  return bytes;
}

bool FollowedFile::is_open(const struct stat& status) const {
  return std::ranges::any_of(sources_, [&](const Source& source) {
    return source.status.st_ino == status.st_ino && source.status.st_dev == status.st_dev;
  });
}

bool FollowedFile::has_new_file() const {
  struct stat status{};
  return ::stat(path_.c_str(), &status) == 0 && S_ISREG(status.st_mode) && !is_open(status);
}

bool FollowedFile::is_worth_opening(const fs::path& file, bool is_rotated,
                                    const std::vector<Mark>& sought) const {
  Source listed;
  if ((!is_rotated && sought.empty()) || ::stat(file.c_str(), &listed.status) != 0) return false;
  return (is_rotated && listed.changed_ns() > horizon_ns_) ||
         std::ranges::count(sought, listed.status.st_ino, &Mark::inode) > 0;
}

/// Oldest first, and last the one that has the name.
std::vector<FollowedFile::Source> FollowedFile::open_candidates(
    const std::vector<Mark>& sought) const {
  // First, so that if it is rotated during the listing, no later file is taken for an earlier one.
  std::optional<Source> current = open(path_);
  std::vector<Source> found;
  const auto is_known = [&](const struct stat& status) {
    const auto is_same = [&](const Source& other) { return other.status.st_ino == status.st_ino; };
    return is_open(status) || (current && is_same(*current)) || std::ranges::any_of(found, is_same);
  };
  // A link's files lie elsewhere.
  std::error_code no_target;
  const fs::path target = fs::canonical(path_, no_target);
  for (const fs::path& original : std::set{path_, no_target ? path_ : target}) {
    for (const fs::directory_entry& entry : fs::directory_iterator{original.parent_path()}) {
      const bool is_rotated = is_rotated_form(entry.path(), original);
      if (!is_worth_opening(entry.path(), is_rotated, sought)) continue;
      std::optional<Source> source = open(entry.path());
      if (!source || is_known(source->status)) continue;
      const auto is_its_mark = [&](const Mark& mark) { return source->continues(mark); };
      if (is_rotated || std::ranges::any_of(sought, is_its_mark))
        found.push_back(std::move(*source));
    }
  }
  // Among those of one tick of the clock, app.log.10 is older than app.log.9.
  std::ranges::sort(found, std::greater{}, [](const Source& source) {
    return std::tuple{-source.changed_ns(), source.name.native().size(), source.name};
  });
  if (current && !is_open(current->status)) found.push_back(std::move(*current));
  return found;
}

bool FollowedFile::take_in(std::vector<Mark>& sought) {
  std::vector<Source> found = open_candidates(sought);
  const auto claim = [&](const auto& fits) {
    for (Source& source : found) {
      const auto mark =
          std::ranges::find_if(sought, [&](const Mark& one) { return fits(source, one); });
      if (source.mark.offset > 0 || mark == sought.end()) continue;
      source.mark = *mark;
      source.mark.inode = source.status.st_ino;
      sought.erase(mark);
    }
  };
  claim([](const Source& source, const Mark& mark) {
    return source.mark.inode == mark.inode && source.continues(mark);
  });
  claim([](const Source& source, const Mark& mark) { return source.continues(mark); });
  // A copy lacks the lines that were written just before the original was cut short.
  claim([this](const Source& source, const Mark& mark) {
    return source.name != path_ && source.size() < mark.offset && source.starts_like(mark);
  });
  for (Source& source : found) {
    if (source.mark.offset > source.size()) {
      source.mark.offset = source.size();
      const std::size_t bytes = std::min<std::uint64_t>(source.size(), most_tail_bytes);
      source.mark.tail_crc = format::crc32c(source.read(source.size() - bytes, bytes));
    }
  }
  // With no rotation, an older form is only a copy that is being made.
  if (!found.empty() && found.back().name == path_ && found.back().mark.offset > 0 &&
      found.back().mark.is_rotated == 0)
    std::erase_if(found, [](const Source& source) { return source.mark.offset == 0; });
  const bool is_settled =
      found.empty() || (found.back().name == path_ && found.back().mark.offset > 0);
  std::ranges::move(found, std::back_inserter(sources_));
  return !is_settled;
}

void FollowedFile::survey(std::vector<Mark> sought) {
  // A file that is being renamed can be missing from one listing.
  while (take_in(sought)) continue;
  struct stat current{};
  ::stat(path_.c_str(), &current);
  for (Source& source : sources_)
    source.mark.is_rotated = source.status.st_ino == current.st_ino ? 0 : 1;
  if (const auto named = std::ranges::find_if(
          sources_, [](const Source& source) { return source.mark.is_rotated == 0; });
      named != sources_.end())
    std::rotate(named, std::next(named), sources_.end());
  for (const Mark& mark : sought) {
    if (mark.is_rotated != 0) continue;
    say(
        fmt::format("the file that was {} is gone, compressed or cut short: any lines after its "
                    "byte {} are not shipped",
                    quote(path_.native()), mark.offset));
  }
}

void FollowedFile::visit_line(const Source& source, std::string_view line, const Visit& visit) const
    try {
  visit(line, source.mark.offset == 0);
} catch (const Error& error) {
  const std::string what = fmt::format("the line at byte {} of {}: {}", source.mark.offset,
                                       quote(source.name.native()), error.what());
  if (error.code() != ErrorCode::invalid_argument && error.code() != ErrorCode::out_of_range)
    throw Error{error.code(), what};
  if (bad_lines_ == BadLines::stop)
    throw Error{error.code(), what + " (--skip-bad-lines would pass it over)"};
  say("skipped " + what);
}

bool FollowedFile::read_lines(Source& source, bool is_finished, const Visit& visit) const {
  Mark& mark = source.mark;
  if (mark.offset == 0) source.pass_hole();
  const std::uint64_t unread = source.size() - mark.offset;
  if (unread == 0 || (source.searched == source.size() && !is_finished)) return false;
  // One read has the old bytes too, so a file that is replaced meanwhile is noticed.
  const std::size_t old_bytes = std::min<std::uint64_t>(mark.offset, most_tail_bytes);
  std::string text;
  for (std::size_t bytes = bytes_per_read;
       text.find('\n', old_bytes) == std::string::npos && bytes <= 2 * max_record_bytes;
       bytes *= 2) {
    text = source.read(mark.offset - old_bytes, old_bytes + std::min<std::uint64_t>(bytes, unread));
    if (bytes >= unread) break;
  }
  if (text.size() < old_bytes ||
      (old_bytes > 0 && format::crc32c(text.substr(0, old_bytes)) != mark.tail_crc))
    return false;
  if (mark.offset == 0 && format::crc32c(text.substr(0, mark.head_bytes)) != mark.head_crc)
    return false;
  std::size_t start = old_bytes;
  const std::shared_ptr<void> note_tail{
      nullptr, [&](void*) { mark.tail_crc = format::crc32c(tail_of({text.data(), start})); }};
  for (std::size_t lines = 0; start < text.size() && lines < most_lines_per_read; ++lines) {
    const std::size_t end = std::min(text.find('\n', start), text.size());
    const std::string_view line{text.data() + start, end - start};
    const bool is_last_of_file = is_finished && mark.offset + line.size() == source.size();
    if (end == text.size() && !is_last_of_file && line.size() <= max_record_bytes) break;
    visit_line(source, line, visit);
    const std::size_t bytes = std::min(end + 1, text.size()) - start;
    if (mark.offset == 0) {
      mark.head_bytes = static_cast<std::uint32_t>(std::min(bytes, most_head_bytes));
      mark.head_crc = format::crc32c({text.data(), mark.head_bytes});
    }
    mark.offset += bytes;
    start += bytes;
  }
  if (start == old_bytes) source.searched = source.size();
  return start > old_bytes;
}

void FollowedFile::let_go_of_old_files() {
  constexpr std::size_t most_open = 64;
  while (!sources_.empty()) {
    const Source& oldest = sources_.front();
    const bool is_quiet = std::chrono::steady_clock::now() - oldest.last_growth > quiet_time;
    const bool is_unwanted =
        oldest.status.st_nlink == 0 || sources_.size() > rotated_files_kept_open + 1;
    const bool may_go = (is_quiet && is_unwanted) || sources_.size() > most_open;
    if (oldest.mark.offset < oldest.size() || !may_go) return;
    horizon_ns_ = std::max(horizon_ns_, oldest.changed_ns());
    sources_.erase(sources_.begin());
  }
}

// As by an editor or rsync, which put a new file with the same start in its place.
bool FollowedFile::is_rewritten(const Source& source) const {
  if (source.status.st_nlink > 0 || source.mark.is_rotated != 0 || source.size() == 0) return false;
  return std::ranges::any_of(open_candidates({}), [&](const Source& successor) {
    return source.mark.offset > 0 ? successor.continues(source.mark)
                                  : source.is_start_of(successor);
  });
}

// A file that is empty or absent can be filled and rotated between two looks, and leave no other
// trace.
bool FollowedFile::may_have_missed_a_file() {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_look_) return false;
  next_look_ = now + 1s;
  std::error_code is_absent;
  if (const auto size = fs::file_size(path_, is_absent); !is_absent && size > 0) return false;
  // One more look follows each change, since the directory's time is coarse.
  const fs::file_time_type changed = fs::last_write_time(path_.parent_path(), is_absent);
  const bool is_news = std::exchange(directory_changed_, changed) != changed;
  return std::exchange(directory_was_changing_, is_news) || is_news;
}

// While it is unread, nothing would tell a copy that is being made from a file that came before it.
bool FollowedFile::must_wait(const Source& source) const {
  if (source.mark.is_rotated != 0 || source.mark.offset > 0) return false;
  return source.mark.head_bytes == 0 || std::ranges::any_of(sources_, [&](const Source& other) {
           return &other != &source && other.may_be_copy_of(source);
         });
}

void FollowedFile::read_some(const Visit& visit) {
  const auto now = std::chrono::steady_clock::now();
  bool may_be_rotated = has_new_file() || may_have_missed_a_file();
  std::vector<Mark> moved;
  for (auto source = sources_.begin(); source != sources_.end();) {
    const std::uint64_t size = source->size();
    if (::fstat(source->fd.get(), &source->status) != 0)
      throw file_error("read", source->name, errno);
    if (source->size() != size) source->last_growth = now;
    // One that was empty cannot show that it has been filled, copied and cut short meanwhile.
    if (source->mark.head_bytes == 0 && source->mark.is_rotated == 0 && source->size() > 0) {
      source->note_head();
      may_be_rotated = true;
    }
    if (source->continues(source->mark) && !is_rewritten(*source)) {
      ++source;
      continue;
    }
    may_be_rotated = true;
    if (source->mark.offset > 0) moved.push_back(source->mark);
    source = sources_.erase(source);
  }
  if (may_be_rotated) survey(std::move(moved));
  let_go_of_old_files();
  for (Source& source : sources_) {
    if (must_wait(source)) continue;
    const bool is_replaced = source.mark.is_rotated != 0 || source.status.st_nlink == 0;
    if (read_lines(source, is_replaced && now - source.last_growth > quiet_time, visit)) return;
  }
}

}  // namespace runnel::tools
