#include "tools/cli/followed_file.h"

#include <runnel/format/batch.h>
#include <runnel/units.h>

#include <algorithm>
#include <set>

#include "stream/base/errors.h"
#include "tools/cli/output.h"

namespace runnel::tools {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t rotated_files_kept_open = 2;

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

FollowedFile::FollowedFile(fs::path path, std::string_view place, BadLines bad_lines)
    : path_{std::move(path)}, bad_lines_{bad_lines} {
  if (place.size() < sizeof horizon_ns_) {
    for (const fs::directory_entry& entry : fs::directory_iterator{path_.parent_path()}) {
      MarkedFile older;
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
  for (const MarkedFile& source : sources_) {
    if (source.mark.offset > 0)
      bytes.append(reinterpret_cast<const char*>(&source.mark), sizeof(Mark));
  }
  return bytes;
}

bool FollowedFile::is_open(const struct stat& status) const {
  return std::ranges::any_of(sources_, [&](const MarkedFile& source) {
    return source.status.st_ino == status.st_ino && source.status.st_dev == status.st_dev;
  });
}

bool FollowedFile::has_new_file() const {
  struct stat status{};
  return ::stat(path_.c_str(), &status) == 0 && S_ISREG(status.st_mode) && !is_open(status);
}

bool FollowedFile::is_worth_opening(const fs::path& file, bool is_rotated,
                                    const std::vector<Mark>& sought) const {
  MarkedFile listed;
  if ((!is_rotated && sought.empty()) || ::stat(file.c_str(), &listed.status) != 0) return false;
  return (is_rotated && listed.changed_ns() > horizon_ns_) ||
         std::ranges::count(sought, listed.status.st_ino, &Mark::inode) > 0;
}

/// Oldest first, and last the one that has the name.
std::vector<MarkedFile> FollowedFile::open_candidates(const std::vector<Mark>& sought) const {
  // First, so that if it is rotated during the listing, no later file is taken for an earlier one.
  std::optional<MarkedFile> current = MarkedFile::open(path_);
  std::vector<MarkedFile> found;
  const auto is_known = [&](const struct stat& status) {
    const auto is_same = [&](const MarkedFile& other) {
      return other.status.st_ino == status.st_ino;
    };
    return is_open(status) || (current && is_same(*current)) || std::ranges::any_of(found, is_same);
  };
  // A link's files lie elsewhere.
  std::error_code no_target;
  const fs::path target = fs::canonical(path_, no_target);
  for (const fs::path& original : std::set{path_, no_target ? path_ : target}) {
    for (const fs::directory_entry& entry : fs::directory_iterator{original.parent_path()}) {
      const bool is_rotated = is_rotated_form(entry.path(), original);
      if (!is_worth_opening(entry.path(), is_rotated, sought)) continue;
      std::optional<MarkedFile> source = MarkedFile::open(entry.path());
      if (!source || is_known(source->status)) continue;
      const auto is_its_mark = [&](const Mark& mark) { return source->continues(mark); };
      if (is_rotated || std::ranges::any_of(sought, is_its_mark))
        found.push_back(std::move(*source));
    }
  }
  // Among those of one tick of the clock, app.log.10 is older than app.log.9.
  std::ranges::sort(found, std::greater{}, [](const MarkedFile& source) {
    return std::tuple{-source.changed_ns(), source.name.native().size(), source.name};
  });
  if (current && !is_open(current->status)) found.push_back(std::move(*current));
  return found;
}

bool FollowedFile::take_in(std::vector<Mark>& sought) {
  std::vector<MarkedFile> found = open_candidates(sought);
  const auto claim = [&](const auto& fits) {
    for (MarkedFile& source : found) {
      const auto mark =
          std::ranges::find_if(sought, [&](const Mark& one) { return fits(source, one); });
      if (source.mark.offset > 0 || mark == sought.end()) continue;
      source.mark = *mark;
      source.mark.inode = source.status.st_ino;
      sought.erase(mark);
    }
  };
  claim([](const MarkedFile& source, const Mark& mark) {
    return source.mark.inode == mark.inode && source.continues(mark);
  });
  claim([](const MarkedFile& source, const Mark& mark) { return source.continues(mark); });
  // A copy lacks the lines that were written just before the original was cut short.
  claim([this](const MarkedFile& source, const Mark& mark) {
    return source.name != path_ && source.size() < mark.offset && source.starts_like(mark);
  });
  for (MarkedFile& source : found) source.keep_mark_within();
  // With no rotation, an older form is only a copy that is being made.
  if (!found.empty() && found.back().name == path_ && found.back().mark.offset > 0 &&
      found.back().mark.is_rotated == 0)
    std::erase_if(found, [](const MarkedFile& source) { return source.mark.offset == 0; });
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
  for (MarkedFile& source : sources_)
    source.mark.is_rotated = source.status.st_ino == current.st_ino ? 0 : 1;
  if (const auto named = std::ranges::find_if(
          sources_, [](const MarkedFile& source) { return source.mark.is_rotated == 0; });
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

void FollowedFile::visit_line(const MarkedFile& source, std::string_view line,
                              const Visit& visit) const try {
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

void FollowedFile::let_go_of_old_files() {
  constexpr std::size_t most_open = 64;
  while (!sources_.empty()) {
    const MarkedFile& oldest = sources_.front();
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
bool FollowedFile::is_rewritten(const MarkedFile& source) const {
  if (source.status.st_nlink > 0 || source.mark.is_rotated != 0 || source.size() == 0) return false;
  return std::ranges::any_of(open_candidates({}), [&](const MarkedFile& successor) {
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
bool FollowedFile::must_wait(const MarkedFile& source) const {
  if (source.mark.is_rotated != 0 || source.mark.offset > 0) return false;
  return source.mark.head_bytes == 0 || std::ranges::any_of(sources_, [&](const MarkedFile& other) {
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
  for (MarkedFile& source : sources_) {
    if (must_wait(source)) continue;
    const bool is_replaced = source.mark.is_rotated != 0 || source.status.st_nlink == 0;
    const bool is_finished = is_replaced && now - source.last_growth > quiet_time;
    if (source.read_lines(is_finished, [&](auto line) { visit_line(source, line, visit); })) return;
  }
}

}  // namespace runnel::tools
