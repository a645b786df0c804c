#pragma once

#include <zlib.h>

#include <deque>
#include <map>
#include <random>

#include "tests/support/log_disk.h"
#include "tests/support/stream_fixture.h"

namespace runnel::test {

inline std::string gzipped(std::string bytes) {
  z_stream stream{};
  deflateInit2(&stream, 1, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_in = static_cast<uInt>(bytes.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

/// Programs that write and rotate logs in ways drawn from a seed, among files that are no logs of
/// theirs. It knows which lines a follower must ship, and which it may name as lost.
class LogModel {
  using Path = std::filesystem::path;

 public:
  /// `pause` is called wherever a follower could look, with true in the middle of a copy.
  LogModel(std::uint64_t seed, Path root, std::function<void(bool)> pause)
      : random_{seed},
        disk_{seed, seed % 3 * 2 + 1, seed % 4 > 0},
        root_{std::move(root)},
        pause_{std::move(pause)} {
    disk_.make_directories(root_ / "r0/old");
    disk_.link("r0", root_ / "current");
    note(
        fmt::format("reach {}, names {}, copies {}, packing {}, keeps time {}, kept {}, padded {}, "
                    "heading {}",
                    static_cast<int>(reach_), static_cast<int>(naming_), copies_, packing_,
                    keeps_time_, kept_, is_padded_, heading_.size()));
    for (const char* stem : {"app", "web"}) {
      Log& log = logs_.emplace_back(Log{.stem = stem});
      if (reach_ != Reach::directory && one_in(2)) {
        start_file(log);
        disk_.append(path_of(log), "unwanted, from before the first run\n");
        log.lines.clear();
        rotate(log);
        // A pattern knows the older files only of the names that it finds.
        if (reach_ == Reach::pattern && !exists(path_of(log))) start_file(log);
      }
      if (!exists(path_of(log)) && one_in(2)) start_file(log);
      if (one_in(2)) break;
    }
    has_started_ = true;
  }

  [[nodiscard]] Strings operands() const {
    if (reach_ == Reach::directory) return {root_ / "current"};
    if (reach_ == Reach::pattern) return {root_ / "current" / ("???" + extension())};
    Strings names;
    for (const Log& log : logs_) names.push_back(root_ / "current" / (log.stem + extension()));
    return names;
  }

  void step() {
    Log& log = logs_[below(logs_.size())];
    const std::size_t choice = below(20);
    if (choice < 11) {
      write_lines(log);
    } else if (choice < 16) {
      rotate(log);
    } else if (choice == 16 && reach_ == Reach::turned_link) {
      turn_link();
    } else if (reach_ != Reach::directory) {
      write_beside(log);
    }
    pause_(false);
  }

  void finish() {
    for (Log& log : logs_) write_lines(log);
  }

  void see_shipped(const std::string& text) {
    if (text.starts_with("line ")) written_.at(std::stoul(text.substr(5))).is_shipped = true;
  }
  /// Takes all of the bookmarks that are committed.
  void see_stored(const std::map<std::string, std::string>& bookmarks) {
    for (Log& log : logs_) {
      log.lacks_place = std::ranges::none_of(bookmarks, [&](const auto& bookmark) {
        return bookmark.second.find('/' + log.stem + extension()) != std::string::npos;
      });
    }
  }
  void note(const std::string& event) { story_ += event + '\n'; }
  /// Takes what the follower has said.
  void hear(std::string_view notice) {
    for (const Log& log : logs_) {
      if (notice.find("not shipped") != std::string::npos &&
          notice.find('/' + log.stem + extension()) != std::string::npos)
        named_up_to_[log.stem] = written_.size();
    }
  }

  /// What is wrong with these records as the final ones. It is empty if nothing is.
  [[nodiscard]] std::string fault_of(const Strings& shipped) const {
    std::vector<bool> has_come(written_.size());
    std::size_t headings = 0;
    for (const std::string& text : shipped) {
      if (text.starts_with("heading")) {
        headings += text.starts_with("heading 0") ? 1 : 0;
        continue;
      }
      const std::size_t number = text.starts_with("line ") ? std::stoul(text.substr(5)) : SIZE_MAX;
      if (number >= written_.size() || text != written_[number].text)
        return "it shipped " + text.substr(0, 60);
      if (has_come[number]) return "it shipped twice " + text.substr(0, 60);
      has_come[number] = true;
    }
    if (headings > headings_) return "it shipped a heading twice";
    for (std::size_t number = 0; number < written_.size(); ++number) {
      const Written& line = written_[number];
      if (has_come[number] || line.leaves_no_trace) continue;
      if (!line.may_be_lost) return fmt::format("it lost line {}", number);
      const auto named = named_up_to_.find(line.stem);
      if (named == named_up_to_.end() || named->second <= number)
        return fmt::format("it lost line {} in silence", number);
    }
    return "";
  }

  [[nodiscard]] const std::string& last_line() const { return written_.back().text; }
  [[nodiscard]] const std::string& story() const { return story_; }
  LogDisk& disk() { return disk_; }
  std::size_t below(std::size_t end) { return random_() % end; }
  bool one_in(std::size_t count) { return below(count) == 0; }

 private:
  enum class Reach : std::uint8_t { name, turned_link, pattern, directory };
  enum class Naming : std::uint8_t {
    shifted,
    dashed,
    from_zero,
    counted,
    dated,
    moved,
    hashed,
    any
  };

  struct Written {
    std::string text;
    std::string stem;
    bool is_shipped = false;
    bool may_be_lost = false;
    bool leaves_no_trace = false;
  };
  struct Rotated {
    Path path;
    std::vector<std::size_t> lines;
  };
  struct Log {
    std::string stem;
    std::size_t end = 0;
    std::size_t rotations = 0;
    bool is_form_known = false;
    bool lacks_place = false;
    std::vector<std::size_t> lines;
    /// Newest first.
    std::deque<Rotated> older;
  };

  [[nodiscard]] std::string extension() const {
    return naming_ == Naming::from_zero ? ".log.0" : ".log";
  }
  [[nodiscard]] Path directory() const { return root_ / fmt::format("r{}", release_); }
  [[nodiscard]] Path path_of(const Log& log) const {
    return directory() / (log.stem + extension());
  }
  [[nodiscard]] bool shifts() const {
    return naming_ <= Naming::from_zero || naming_ == Naming::moved;
  }

  Path rotated_path(const Log& log, std::size_t age) {
    std::string name = fmt::format("{}.log.{}", log.stem, shifts() ? age : log.rotations);
    if (naming_ == Naming::dashed) name = fmt::format("{}-{}.log", log.stem, age);
    if (naming_ == Naming::dated)
      name = fmt::format("{}_2026-03-{:02}.log", log.stem, log.rotations);
    if (naming_ == Naming::moved) name = "old/" + name;
    if (naming_ == Naming::hashed) name = fmt::format("{}.{:08x}.log", log.stem, random_() >> 32);
    if (naming_ == Naming::any) {
      name.clear();
      while (name.size() < 9) name += static_cast<char>('g' + below(20));
    }
    return directory() / name;
  }

  void put(Log& log, const std::string& text) {
    disk_.write_at(path_of(log), log.end, text);
    log.end += text.size();
  }

  void start_file(Log& log) {
    disk_.append(path_of(log), "");
    log.end = 0;
    if (is_padded_) disk_.resize(path_of(log), 8_KiB);
    put(log, heading_);
    headings_ += heading_.empty() ? 0 : 1;
  }

  void write_lines(Log& log) {
    if (!exists(path_of(log))) start_file(log);
    const std::size_t count = one_in(12) ? 300 : 1 + below(3);
    note(fmt::format("{} writes lines {} to {}", log.stem, written_.size(),
                     written_.size() + count - 1));
    std::string text;
    for (std::size_t index = 0; index < count; ++index) {
      log.lines.push_back(written_.size());
      written_.push_back(
          {fmt::format("line {} {}", written_.size(), std::string(below(count * 2), 'x')),
           log.stem});
      text += written_.back().text + '\n';
    }
    const std::size_t half = one_in(4) ? below(text.size()) : 0;
    put(log, text.substr(0, half));
    if (half > 0) pause();
    put(log, text.substr(half));
  }

  void pause(bool is_copying = false) {
    if (has_started_ && one_in(3)) pause_(is_copying);
  }

  void write_in_two(const Path& path, const std::string& bytes) {
    const std::size_t half = below(bytes.size() + 1);
    disk_.append(path, bytes.substr(0, half));
    pause(true);
    disk_.append(path, bytes.substr(half));
    pause(true);
  }

  void pack(Rotated& file) {
    note("packs " + file.path.filename().native());
    const Path plain = file.path;
    file.path += ".gz";
    write_in_two(file.path, gzipped(read_file(plain)));
    if (keeps_time_) disk_.copy_time(plain, file.path);
    disk_.remove(plain);
  }

  void rotate(Log& log) {
    if (!exists(path_of(log))) return;
    ++log.rotations;
    for (std::size_t age = log.older.size(); shifts() && age > 0; --age) {
      Path& path = log.older[age - 1].path;
      const Path next = rotated_path(log, age + 1).concat(path.extension() == ".gz" ? ".gz" : "");
      disk_.rename(std::exchange(path, next), next);
      pause();
    }
    const Path path = rotated_path(log, 1);
    note(fmt::format("{} rotates to {}", log.stem, path.filename().native()));
    if (copies_) {
      write_in_two(path, read_file(path_of(log)));
      disk_.resize(path_of(log), 0);
    } else {
      disk_.rename(path_of(log), path);
    }
    // Rare names are learned from a file that was being read when it was rotated.
    const bool has_rare_names =
        reach_ != Reach::directory &&
        (naming_ == Naming::dashed || naming_ == Naming::from_zero || naming_ == Naming::hashed);
    if (kept_ > 100 && !log.lines.empty() && written_[log.lines[0]].is_shipped)
      log.is_form_known = true;
    // A file whose name has nothing of the log's may be named in place of being shipped.
    for (const std::size_t line : log.lines) {
      const bool is_nameless = naming_ == Naming::any && reach_ != Reach::directory;
      written_[line].may_be_lost = is_nameless || (has_rare_names && !log.is_form_known);
    }
    log.older.push_front({path, std::exchange(log.lines, {})});
    pause();
    if (copies_ || !one_in(4)) start_file(log);
    if (packing_ > 0 && log.older.size() >= packing_) pack(log.older[packing_ - 1]);
    if (log.older.size() > kept_) remove_oldest(log);
  }

  void remove_oldest(Log& log) {
    note("removes " + log.older.back().path.filename().native());
    disk_.remove(log.older.back().path);
    // In a directory, files with unrelated names pass for new logs, unless a place says otherwise.
    const bool leaves_no_trace =
        reach_ == Reach::directory && naming_ == Naming::any && log.lacks_place;
    for (const std::size_t line : log.older.back().lines) {
      written_[line].may_be_lost = true;
      written_[line].leaves_no_trace = leaves_no_trace;
    }
    log.older.pop_back();
  }

  void turn_link() {
    ++release_;
    note(fmt::format("turns to r{}", release_));
    disk_.make_directories(directory() / "old");
    disk_.link(directory().filename(), root_ / "current");
    for (Log& log : logs_) {
      log = {.stem = log.stem, .is_form_known = log.is_form_known};
      pause();
      start_file(log);
    }
  }

  void write_beside(const Log& log) {
    const Strings names{"other.log",
                        log.stem + "-errors.log",
                        log.stem + "-4711.log",
                        log.stem + ".log.lock",
                        log.stem + "2.log",
                        "notes"};
    const Path path = directory() / names[below(names.size())];
    note("writes beside: " + path.filename().native());
    if (exists(path) && one_in(3)) disk_.rename(path, Path{path} += ".1");
    disk_.append(path, (exists(path) ? "" : heading_) + fmt::format("unwanted {}\n", random_()));
  }

  std::string draw_heading() {
    const std::size_t lines = std::array{0, 0, 1, 40}.at(below(4));
    std::string text;
    // With a heading in common and no name to go by, nothing tells a copy from a neighbour.
    if (naming_ == Naming::any && copies_) return text;
    for (std::size_t line = 0; line < lines; ++line)
      text += fmt::format("heading {} {}\n", line, std::string(60, '='));
    return text;
  }

  std::mt19937_64 random_;
  LogDisk disk_;
  Path root_;
  std::function<void(bool)> pause_;
  Reach reach_ = static_cast<Reach>(below(4));
  Naming naming_ = static_cast<Naming>(below(8));
  bool copies_ = one_in(3);
  /// The age at which a file is compressed, or 0.
  std::size_t packing_ = one_in(2) ? 0 : 1 + below(2);
  bool keeps_time_ = one_in(2);
  std::size_t kept_ = one_in(3) ? 2 + below(2) : 1000;
  bool is_padded_ = one_in(5);
  std::string heading_ = draw_heading();
  std::size_t release_ = 0;
  bool has_started_ = false;
  std::deque<Log> logs_;
  std::vector<Written> written_;
  std::size_t headings_ = 0;
  std::map<std::string, std::size_t> named_up_to_;
  std::string story_;
};

}  // namespace runnel::test
