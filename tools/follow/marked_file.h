#pragma once

#include <functional>

#include "tools/follow/listing.h"

namespace runnel::tools::follow {

using Moment = std::chrono::steady_clock::time_point;

/// A program may go on writing to a file for this long after it was renamed.
inline constexpr std::chrono::seconds quiet_time{5};
/// A removed file stays open for so long after its last line, where the kernel does not tell
/// whether a program still writes to it.
inline constexpr std::chrono::minutes removed_file_time{5};

/// One file of lines that may grow, and how far it is read.
class MarkedFile {
 public:
  enum class Progress : std::uint8_t {
    at_end,
    has_more,
    /// The file no longer holds what its mark knows.
    is_changed,
  };
  /// Gets a line, or nothing for one that no record could hold. The mark is still at its start,
  /// and stays there if this returns false.
  using Visit = std::function<bool(std::optional<std::string_view> line)>;

  explicit MarkedFile(Mark stored) : mark{std::move(stored)} {}
  /// Claims a file of which nothing has been read. Throws Unreadable.
  static MarkedFile of(Sighting& sighting, Mark::Role role, Moment now);

  /// From now on the mark stands for the file that was listed so.
  void attach(const std::string& path, const FileStatus& listed, Moment now);
  /// Opens it if it is not open.
  FileContent& content();
  bool still_holds_mark();
  /// Closes it if descriptors are short, or if it is not `wanted` any more.
  void rest(bool is_wanted);
  /// Visits some of the whole lines that are new. `latest` is its status of a moment ago.
  Progress read_lines(const FileStatus& latest, Moment now, const Visit& visit);
  /// Whether a read may find something, although its status is as it was.
  [[nodiscard]] bool may_have_news() const;
  /// Whether it is open, and a program may have it open too and write more to it.
  [[nodiscard]] bool may_be_written(Moment now) const;

  Mark mark;
  /// As it was last seen. It is absent until the file has been found.
  FileStatus status;
  std::optional<FileContent> open_content;
  Moment last_growth;
  /// A followed name or a pattern leads to it.
  bool is_followed = false;
  /// Its next line was refused.
  bool is_held = false;

 private:
  struct Window;

  Progress read_window(bool is_last_call, bool may_search, const Visit& visit);
  Progress read_end(std::string_view rest, std::uint64_t end, bool searches_padding,
                    bool is_last_call, const Visit& visit);
  std::optional<Window> fetch();
  bool check_probes();
  bool visit_lines(std::string_view text, std::size_t start, const Visit& visit);
  Progress pass_long_line(bool is_last_call, const Visit& visit);
  void move_to(std::uint64_t offset);

  bool is_caught_up_ = false;
  bool is_padded_ = false;
  /// Its status when all of its padding was last searched for data.
  FileStatus searched_;
};

}  // namespace runnel::tools::follow
