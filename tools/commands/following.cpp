#include "tools/commands/following.h"

#include <poll.h>
#include <runnel/producer.h>

#include "stream/base/environment.h"
#include "stream/protocol/bookmarks.h"
#include "stream/protocol/credentials.h"
#include "tools/cli/line_reader.h"

namespace runnel::tools {
namespace {

namespace fs = std::filesystem;

constexpr int idle_pause_ms = 50;
constexpr std::size_t bytes_per_commit = 8_MiB;

std::set<fs::path> paths_to_follow(const std::vector<std::string>& names) {
  std::set<fs::path> paths;
  for (const std::string& name : names) {
    // The last part may be a link that is turned to each new file.
    const fs::path given = fs::absolute(name).lexically_normal();
    std::error_code error;
    const fs::path directory = fs::canonical(given.parent_path(), error);
    if (error) throw file_error("open", name, error.value());
    const fs::file_status status = fs::status(given, error);
    if (!fs::exists(status)) {
      say(fmt::format("waiting for {} to appear", quote(name)));
    } else if (!fs::is_regular_file(status)) {
      throw make_error(ErrorCode::invalid_argument, "cannot follow {}: it is not a regular file",
                       quote(name));
    }
    paths.insert(directory / given.filename());
  }
  if (paths.size() > max_bookmarks_per_commit)
    throw Error{ErrorCode::invalid_argument, "--follow takes at most 1,000 files"};
  for (const fs::path& original : paths) {
    for (const fs::path& path : paths) {
      if (!is_rotated_form(path, original)) continue;
      throw make_error(ErrorCode::invalid_argument,
                       "leave out {}: it is a rotated form of {}, whose lines would come twice",
                       quote(path.native()), quote(original.native()));
    }
  }
  return paths;
}

/// Commits the files' new lines together with how far that is in each.
class Shipper {
 public:
  Shipper(const Target& target, const Following& following, const LineFormat& format)
      : following_{following},
        format_{format},
        paths_{paths_to_follow(following.files)},
        writer_{Producer{target.broker, target.client}.open_atomic({following.topic},
                                                                   following.writer)} {}

  void run() {
    for (resume(); !interrupted();) {
      MaybeError bad_line;
      const bool has_read = gather(bad_line);
      if (!commit()) continue;
      if (bad_line) throw Error{*bad_line};
      if (!has_read) ::poll(nullptr, 0, idle_pause_ms);
    }
    writer_.close();
  }

  [[nodiscard]] std::uint64_t committed_records() const { return committed_; }

 private:
  // It is hashed, since the topic's other writers share the names.
  [[nodiscard]] std::string bookmark_of(const fs::path& path) const {
    return "file/" + fingerprint_of((following_.source.empty() ? host_name() : following_.source) +
                                    '\n' + path.native());
  }

  void resume() {
    files_.clear();
    for (const fs::path& path : paths_) {
      const std::string place = writer_.bookmark(bookmark_of(path));
      files_.emplace_back(path, place, following_.bad_lines);
      // A later run must know which files were rotated before the first, even if this ships
      // nothing.
      if (place.empty()) writer_.set_bookmark(bookmark_of(path), files_.back().place());
    }
  }

  // The files take turns at being first, so that a busy one cannot starve the rest.
  bool gather(MaybeError& bad_line) {
    std::size_t bytes = 0;
    for (std::size_t turns = files_.size(); turns > 0 && bytes < bytes_per_commit && !bad_line;
         --turns) {
      FollowedFile& file = files_[next_file_++ % files_.size()];
      const std::string before = file.place();
      try {
        file.read_some(
            [&](std::string_view line, bool is_first) { bytes += write(line, is_first); });
      } catch (const Error& error) {
        bad_line = error;
      }
      if (file.place() != before) writer_.set_bookmark(bookmark_of(file.path()), file.place());
    }
    return bytes > 0;
  }

  /// Returns about how much of the commit it takes.
  std::size_t write(std::string_view line, bool is_first) {
    if (is_first && format_.is_text()) check_text_file(line, false);
    parser_.clear();
    const std::optional<Record> record = parser_.parse(line);
    if (!record) return 1;
    writer_.write_record(following_.topic, *record);
    ++written_;
    return format::encoded_size(*record, record->value.size());
  }

  /// Returns false if it had to go back to the stored places.
  bool commit() {
    const std::uint64_t count = std::exchange(written_, 0);
    try {
      writer_.commit();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::conflict) throw;
      say("another run has shipped some of these lines, so this one carries on behind them");
      resume();
      return false;
    }
    committed_ += count;
    if (count > 0 && following_.writer.on_commit) following_.writer.on_commit(committed_);
    return true;
  }

  const Following& following_;
  const LineFormat& format_;
  const std::set<fs::path> paths_;
  AtomicWriter writer_;
  LineParser parser_{format_};
  std::vector<FollowedFile> files_;
  std::size_t next_file_ = 0;
  std::uint64_t written_ = 0;
  std::uint64_t committed_ = 0;
};

}  // namespace

int follow_files(const Target& target, const Following& following, const LineFormat& format) {
  Shipper shipper{target, following, format};
  catch_interrupts();
  try {
    shipper.run();
    return 0;
  } catch (const Error& error) {
    say(fmt::format("{}; records known to be committed: {}", error.what(),
                    shipper.committed_records()));
    return 1;
  }
}

}  // namespace runnel::tools
