#include "tools/follow/follower.h"

#include <algorithm>

#include "stream/base/errors.h"
#include "stream/protocol/bookmarks.h"
#include "tools/follow/former_releases.h"

namespace runnel::tools::follow {
namespace {

constexpr std::size_t bytes_per_commit = 8_MiB;
/// A line costs this much besides its bytes, so that empty ones fill a commit too.
constexpr std::size_t bytes_per_line = 16;
/// A topic has 20,000 bookmarks.
constexpr std::size_t most_names = 10'000;
constexpr std::size_t most_vanished_names = 1000;
/// Quiet files take turns, so that each adds this much to the time between two looks at one.
constexpr std::chrono::microseconds pause_per_quiet_name{200};

bool is_held(const Lineage& lineage) {
  return std::ranges::any_of(
      lineage.files, [](const MarkedFile& file) { return file.is_held && !file.mark.is_lost; });
}

}  // namespace

Follower::Follower(const Options& options, Bookmarks& bookmarks,
                   std::function<void(std::string_view)> say)
    : operands_{options.operands.begin(), options.operands.end()},
      bad_lines_{options.bad_lines},
      bookmarks_{bookmarks},
      source_{options.source},
      notices_{std::move(say)} {
  if (operands_.size() > most_names)
    throw Error{ErrorCode::invalid_argument, "--follow takes at most 10,000 files"};
}

void Follower::resume() {
  for (auto& [name, lineage] : lineages_) {
    for (MarkedFile& file : lineage.files) {
      if (file.open_content)
        kept_.emplace(std::pair{file.mark.born, file.mark.inode},
                      KeptFile{name, std::move(*file.open_content)});
    }
  }
  lineages_.clear();
  patterns_.clear();
  without_place_.clear();
  store_.emplace(bookmarks_, source_);
  earliest_survey_ = latest_survey_ = {};
}

void Follower::keep(KeptFiles files) {
  if (!files.empty()) latest_survey_ = {};
  kept_.merge(files);
}

bool Follower::look(Moment now, const Ship& ship) {
  check_refusals();
  bookmarks_set_ = 0;
  if (is_survey_due(now)) survey(now);
  const bool has_more = read_lineages(now, ship);
  return has_more || (latest_survey_ <= now && earliest_survey_ <= now);
}

// It comes at the start of the next look, so that the lines before a bad one are committed.
void Follower::check_refusals() {
  const auto is_stopped = [](const auto& entry) { return is_held(entry.second); };
  if (patterns_.empty() && !lineages_.empty() && std::ranges::all_of(lineages_, is_stopped))
    throw Error{ErrorCode::invalid_argument, lineages_.begin()->second.refusal};
}

bool Follower::is_survey_due(Moment now) {
  if (now < earliest_survey_) return false;
  if (now >= latest_survey_) return true;
  if (now < next_watch_) return false;
  next_watch_ = now + 100ms + pause_per_quiet_name * std::ssize(watched_);
  return has_changed(watched_);
}

void Follower::survey(Moment now) {
  constexpr int most_attempts = 4;
  Watched watched;
  bool is_provisional = false;
  std::chrono::nanoseconds effort{};
  for (int attempt = 1;; ++attempt) {
    const FileTime start = wall_time();
    watched.clear();
    gather_names(watched);
    return_kept_files_to_marks();
    Survey survey{lineages_, notices_, now};
    if (!survey.find_files() && attempt < most_attempts) continue;
    survey.conclude(watched);
    is_provisional = survey.is_provisional();
    effort =
        std::clamp<std::chrono::nanoseconds>(std::chrono::nanoseconds{wall_time() - start}, 0s, 1s);
    break;
  }
  adopt_kept_files(now);
  drop_lineages();
  for (const auto& [path, pattern] : patterns_)
    bookmarks_set_ += store_->save(path, pattern.matches);
  // A directory's time is coarse, so one more survey follows each change. The daily one sets the
  // bookmarks again that would otherwise run out.
  latest_survey_ = now + (is_provisional || watched != watched_ ? 1s : std::chrono::seconds{24h});
  watched_ = std::move(watched);
  // However large and lively the directories are, surveys take a small share of the time.
  earliest_survey_ = now + std::min<std::chrono::nanoseconds>(effort * 10, 2s);
  next_watch_ = now + std::min<std::chrono::nanoseconds>(effort * 50, 5s);
}

Lineage& Follower::lineage_of(const std::string& name) {
  if (const auto known = lineages_.find(name); known != lineages_.end()) return known->second;
  std::optional<Place> place;
  if (!without_place_.contains(name)) place = store_->load_place(name);
  return lineages_.try_emplace(name, name, std::move(place)).first->second;
}

void Follower::return_kept_files_to_marks() {
  if (kept_.empty()) return;
  for (auto& [name, lineage] : lineages_) {
    for (MarkedFile& file : lineage.files) {
      auto kept = kept_.extract({file.mark.born, file.mark.inode});
      if (!kept || file.open_content) continue;
      file.open_content = std::move(kept.mapped().content);
      if (!file.status.is_regular()) file.status = file.open_content->status();
    }
  }
}

// The survey has judged the kept files that still have a name.
void Follower::adopt_kept_files(Moment now) {
  return_kept_files_to_marks();
  for (auto next = kept_.begin(); next != kept_.end(); next = kept_.erase(next)) {
    auto& [name, content] = next->second;
    if (const FileStatus status = content.status(); status.links > 0 || status.size == 0) continue;
    Lineage& lineage = lineage_of(name);
    adopt_removed_file(std::move(content), lineage, lineages_, notices_, now);
  }
}

void Follower::gather_names(Watched& watched) {
  std::set<std::string> matched;
  for (const Operand& operand : operands_) {
    if (!operand.is_one_file()) {
      if (const auto file = lineages_.find(operand.path()); file != lineages_.end())
        file->second.is_given = false;
      gather_matches(operand, watched, matched);
      continue;
    }
    Lineage& lineage = lineage_of(operand.path());
    if (!lineage.is_given && FileStatus::of(operand.path()).kind == FileStatus::Kind::absent) {
      const int cause = errno;
      notices_.say_once(cause == ENOENT
                            ? fmt::format("waiting for {} to appear", quote(operand.path()))
                            : file_error("open", operand.path(), cause).what());
    }
    lineage.is_given = true;
    lineage.is_starting = lineage.is_new;
  }
  std::erase_if(without_place_, [&](const std::string& name) { return !matched.contains(name); });
  const auto is_followed = [&](const std::string& path) { return lineages_.contains(path); };
  for (const auto& [name, lineage] : lineages_) {
    if (lineage.is_starting || lineage.history.is_from_version_2)
      report_former_releases(name, *store_, notices_, is_followed);
  }
}

void Follower::gather_matches(const Operand& operand, Watched& watched,
                              std::set<std::string>& matched) {
  if (!patterns_.contains(operand.path())) {
    std::optional<Matches> stored = store_->load_matches(operand.path());
    patterns_[operand.path()] = {stored.value_or(Matches{.since = wall_time()}), !stored};
  }
  Pattern& pattern = patterns_.at(operand.path());
  Operand::Expansion found = operand.expand(watched);
  for (const std::string& problem : found.problems) notices_.say_once(problem);
  if (found.names.empty() && pattern.is_first_run)
    notices_.say_once(fmt::format("waiting for files of {} to appear", quote(operand.path())));
  found.names.insert(pattern.matches.names.begin(), pattern.matches.names.end());
  for (const std::string& name : found.names) {
    if (lineages_.size() - std::min(lineages_.size(), without_place_.size()) >= most_names &&
        !lineages_.contains(name) && !pattern.matches.names.contains(name)) {
      notices_.say_once(fmt::format(
          "{} stands for more than 10,000 files: the others wait until some have been removed",
          quote(operand.path())));
      continue;
    }
    Lineage& lineage = lineage_of(name);
    lineage.is_matched = true;
    lineage.predates_pattern = pattern.is_first_run && !lineage.is_new;
    if (lineage.is_new && pattern.is_first_run) lineage.is_starting = true;
    if (lineage.is_new && !lineage.is_starting) lineage.history.horizon = pattern.matches.since;
    pattern.matches.names.insert(name);
    matched.insert(name);
  }
}

void Follower::drop_lineages() {
  std::vector<Lineage*> vanished;
  for (auto entry = lineages_.begin(); entry != lineages_.end();) {
    Lineage& lineage = entry->second;
    if (lineage.is_given || !lineage.files.empty()) lineage.is_new = false;
    if (lineage.is_new) without_place_.insert(lineage.name);
    if (!lineage.is_new) without_place_.erase(lineage.name);
    if (!lineage.is_new && !lineage.is_given && lineage.has_vanished())
      vanished.push_back(&lineage);
    entry = lineage.is_new && !lineage.is_waiting ? lineages_.erase(entry) : std::next(entry);
  }
  const std::size_t room = most_names - std::min(most_names, lineages_.size() - vanished.size());
  const std::size_t kept = std::min({vanished.size(), most_vanished_names, room / 2});
  std::ranges::sort(vanished, {}, [](const Lineage* one) { return one->history.horizon; });
  vanished.resize(std::min(vanished.size() - kept, max_bookmarks_per_commit / 4));
  for (const Lineage* const lineage : vanished) {
    const std::string name = lineage->name;
    bookmarks_set_ += store_->erase_place(name);
    lineages_.erase(name);
  }
  for (auto& [path, pattern] : patterns_) {
    pattern.is_first_run = false;
    std::erase_if(pattern.matches.names, [&](const std::string& name) {
      const auto entry = lineages_.find(name);
      return entry == lineages_.end() || entry->second.is_new;
    });
  }
}

bool Follower::read_lineages(Moment now, const Ship& ship) {
  std::size_t bytes = 0;
  const Ship counting = [&](const Line& line) {
    ship(line);
    bytes += line.text.size() + line.matched_name.size() + bytes_per_line;
  };
  const Lineage::Reading reading{now, counting, bad_lines_, notices_};
  const auto quiet_pause = pause_per_quiet_name * std::ssize(lineages_);
  bool has_more = false;
  auto entry = lineages_.lower_bound(next_name_);
  for (std::size_t turns = lineages_.size(); turns > 0; --turns, ++entry) {
    if (entry == lineages_.end()) entry = lineages_.begin();
    Lineage& lineage = entry->second;
    if (bytes >= bytes_per_commit || bookmarks_set_ >= max_bookmarks_per_commit / 2) {
      next_name_ = lineage.name;
      return true;
    }
    const bool is_lively = now - lineage.last_news < 1s;
    if (!is_lively && !lineage.is_unsaved && now - lineage.last_look < quiet_pause) continue;
    has_more = lineage.read_some(reading) || has_more;
    if (lineage.needs_survey) latest_survey_ = {};
    save(lineage);
  }
  return has_more;
}

void Follower::save(Lineage& lineage) {
  if (is_held(lineage) && (lineages_.size() > 1 || !patterns_.empty()))
    notices_.say_once("a file is stopped at " + lineage.refusal);
  if (std::exchange(lineage.is_unsaved, false) && !lineage.is_new)
    bookmarks_set_ += store_->save(lineage.name, lineage.place());
}

}  // namespace runnel::tools::follow
