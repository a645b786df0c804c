#include "tools/follow/lineage.h"

#include <algorithm>

#include "stream/base/errors.h"

namespace runnel::tools::follow {

Lineage::Lineage(std::string followed, std::optional<Place> stored)
    : name{std::move(followed)}, is_new{!stored} {
  if (!stored) return;
  history = std::move(stored->history);
  for (Mark& mark : stored->marks) files.emplace_back(std::move(mark));
}

Place Lineage::place() const {
  Place place{history};
  for (const MarkedFile& file : files) place.marks.push_back(file.mark);
  return place;
}

MarkedFile* Lineage::current() {
  const bool has_one = !files.empty() && files.back().mark.role == Mark::Role::current;
  return has_one ? &files.back() : nullptr;
}

bool Lineage::has_vanished() const {
  return !surveyed.is_regular() &&
         std::ranges::all_of(files, [](const MarkedFile& file) { return file.mark.is_lost; });
}

void Lineage::move_horizon(FileTime time) {
  if (history.is_search_due) return;
  // A horizon in the future comes from a clock that has been set back since.
  if (time > history.horizon || history.horizon > wall_time()) history.horizon = time;
}

bool Lineage::is_disturbed(const FileStatus& named) {
  if (!named.is_same_file(surveyed)) return true;
  const MarkedFile* const file = current();
  // Nothing in an empty file can show that it has been filled, copied and cut short meanwhile.
  if (file == nullptr) return is_waiting && named != surveyed;
  if (file->mark.is_blank()) return named != surveyed;
  // Nor can a file that has little but a heading, if it gets the same heading again.
  return file->mark.offset < probed_bytes && named != file->status &&
         has_changed(surveyed_directories);
}

bool Lineage::read_some(const Reading& reading) {
  if (needs_survey) return false;
  const FileStatus named = FileStatus::of(name);
  needs_survey = is_disturbed(named);
  if (needs_survey) return false;
  last_look = reading.now;
  // A program that was not told of a rotation writes on to its old file.
  constexpr std::size_t newest_files_watched = 3;
  std::size_t from_end = files.size();
  for (MarkedFile& file : files) {
    const bool is_recent = from_end-- <= newest_files_watched;
    if (file.mark.is_lost || file.mark.role == Mark::Role::passed) continue;
    const bool is_removed = file.open_content && file.status.links == 0;
    const bool is_watched = is_recent || file.is_followed || is_removed;
    const bool has_more = (is_watched || !file.mark.is_finished) && read_file(file, named, reading);
    if (is_removed && !needs_survey) close_if_done(file, reading.now);
    file.rest(is_watched || !file.mark.is_finished);
    if (has_more || needs_survey) return has_more;
  }
  return false;
}

// A removed file's space on the disk is freed only when it is closed.
void Lineage::close_if_done(MarkedFile& file, Moment now) {
  if (!file.open_content || !file.mark.is_finished || file.may_be_written(now) ||
      !file.mark.is_up_to_date(file.open_content->status()))
    return;
  file.open_content.reset();
  file.mark.is_lost = true;
  file.mark.forget_inode();
  is_unsaved = true;
}

bool Lineage::read_file(MarkedFile& file, const FileStatus& named, const Reading& reading) try {
  if (!file.status.is_regular()) return false;
  const bool has_name = named.is_same_file(file.status);
  FileStatus latest = named;
  if (!has_name)
    latest = file.open_content ? file.open_content->status() : FileStatus::of(file.mark.path);
  needs_survey = !latest.is_same_file(file.status) || (latest.links == 0 && file.status.links > 0);
  if (needs_survey || (latest == file.status && !file.may_have_news())) return false;
  const auto state = [&] {
    return std::tuple{file.mark.offset, file.mark.is_read_to_end, file.mark.is_finished,
                      file.mark.probes.size()};
  };
  const auto before = state();
  const bool is_rewritten = has_name && file.mark.is_changed_in_place(latest);
  const MarkedFile::Progress progress = file.read_lines(
      latest, reading.now, [&](auto text) { return ship_line(file, text, reading); });
  needs_survey = progress == MarkedFile::Progress::is_changed;
  if (needs_survey) return false;
  // A job that writes the same lines each time looks just like touch, or rsync with nothing new.
  if (is_rewritten && file.content().status().size == latest.size) {
    reading.notices.say(fmt::format(
        "{} was touched or written again with the same lines, which are not shipped again",
        quote(name)));
    is_unsaved = true;
  }
  if (has_name && !file.mark.is_blank()) move_horizon(latest.changed);
  if (state() != before) {
    is_unsaved = true;
    last_news = reading.now;
  }
  return progress == MarkedFile::Progress::has_more;
} catch (const Moved&) {
  needs_survey = true;
  return false;
} catch (const Unreadable& problem) {
  reading.notices.say_once(problem.what(), file.status.born);
  // A handle can go stale, as on NFS, where opening the file again helps.
  file.open_content.reset();
  is_unsaved = true;
  return false;
}

bool Lineage::ship_line(const MarkedFile& file, std::optional<std::string_view> text,
                        const Reading& reading) try {
  if (!text)
    throw Error{ErrorCode::record_too_large, "it is over the limit of 64 MiB for a record"};
  reading.ship({*text, file.mark.offset == 0, is_matched ? std::string_view{name} : ""});
  return true;
} catch (const Error& error) {
  const bool is_too_large = error.code() == ErrorCode::record_too_large;
  if (!is_too_large && error.code() != ErrorCode::invalid_argument &&
      error.code() != ErrorCode::out_of_range)
    throw;
  const std::string what = fmt::format("the line at byte {} of {}: {}", file.mark.offset,
                                       quote(file.mark.path), error.what());
  if (!is_too_large && reading.bad_lines == BadLines::stop) {
    refusal = what + " (--skip-bad-lines would pass it over)";
    return false;
  }
  reading.notices.say("skipped " + what);
  return true;
}

}  // namespace runnel::tools::follow
