#pragma once

#include <fcntl.h>
#include <poll.h>
#include <runnel/format/record.h>
#include <sys/stat.h>

#include "stream/base/buffer.h"
#include "stream/base/descriptor.h"
#include "stream/base/errors.h"
#include "tools/cli/output.h"

namespace runnel::tools {

/// For input that is read as text. Either kind of file would be misread, with no error.
inline void check_text_file(std::string_view first_line, bool has_no_newline) {
  if (has_utf16_mark(first_line))
    throw Error{ErrorCode::invalid_argument, "the file is in UTF-16: save it as UTF-8"};
  if (has_no_newline && first_line.find('\r') < first_line.size() - 1)
    throw Error{ErrorCode::invalid_argument, "its lines end in CR alone: save it with LF or CRLF"};
}

/// The line without what an editor has added to it. Nothing if it is blank.
inline std::optional<std::string_view> text_of_line(std::string_view line) {
  line = without_byte_order_mark(line);
  if (line.ends_with('\r')) line.remove_suffix(1);
  return line.find_first_not_of(" \t") == std::string_view::npos ? std::nullopt
                                                                 : std::optional{line};
}

/// Cuts a file at each '\n', and leaves all other bytes as they are. Unlike getline, it returns
/// what a pipe has delivered so far, and gives up on a line that no record could hold.
class LineReader {
 public:
  /// "-" is standard input. A named pipe with no writer yet is waited for in read_some().
  explicit LineReader(const std::string& path, std::size_t longest_line = max_record_bytes)
      : longest_line_{longest_line},
        name_{path == "-" ? "standard input" : quote(path)},
        fd_{path == "-" ? ::dup(STDIN_FILENO)
                        : ::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)} {
    if (!fd_) throw file_error("open", path, errno);
  }

  /// Throws if the file cannot be read. Returns its size, or 0 if that is not known.
  static std::uint64_t probe(const std::string& path) {
    struct stat status{};
    if (path == "-" ? ::fstat(STDIN_FILENO, &status) != 0
                    : ::stat(path.c_str(), &status) != 0 || ::access(path.c_str(), R_OK) != 0) {
      throw file_error("open", path, errno);
    }
    if (S_ISDIR(status.st_mode)) throw file_error("read", path, EISDIR);
    return S_ISREG(status.st_mode) ? status.st_size : 0;
  }

  /// Reads once, and visits the lines that are now complete. Returns false at the end. The lines
  /// are good until the next call.
  /// After an interrupt, a last line with no newline is taken to be cut short, and is left out.
  template <class Visit>
  bool read_some(const Visit& visit) {
    constexpr std::size_t chunk_bytes = std::size_t{256} << 10;
    // The time-out lets the caller notice a signal that came just before the wait.
    pollfd input{fd_.get(), POLLIN, 0};
    if (::poll(&input, 1, 1000) <= 0) return true;
    const std::size_t kept = unfinished_.size();
    if (kept > 0 && unfinished_.data() != buffer_.data())
      std::memmove(buffer_.data(), unfinished_.data(), kept);
    buffer_.truncate(kept);
    const ssize_t count = ::read(fd_.get(), buffer_.extend(chunk_bytes), chunk_bytes);
    if (count < 0 && errno != EINTR && errno != EAGAIN) {
      throw make_error(ErrorCode::io_error, "cannot read {}: {}", name_, errno_text(errno));
    }
    std::string_view rest{buffer_.data(), kept + std::max<ssize_t>(count, 0)};
    for (std::size_t end = rest.find('\n', kept); end != std::string_view::npos;
         end = rest.find('\n')) {
      visit(rest.substr(0, end));
      rest.remove_prefix(end + 1);
      ++line_;
    }
    at_end_ = count == 0;
    if (at_end_ && !rest.empty() && !ended_by_interrupt()) visit(rest);
    if (rest.size() > longest_line_ + chunk_bytes) {
      throw Error{ErrorCode::record_too_large, "the line is over the limit of 64 MiB for a record"};
    }
    unfinished_ = rest;
    return !at_end_;
  }

  [[nodiscard]] bool at_first_line() const { return line_ == 1; }
  [[nodiscard]] bool found_no_newline() const { return at_end_ && at_first_line(); }
  /// The line that is being read.
  [[nodiscard]] std::string place() const { return fmt::format("line {} of {}", line_, name_); }

 private:
  // The signal that has ended a pipe's writer may still be on its way here, as through sudo.
  [[nodiscard]] bool ended_by_interrupt() const {
    const bool is_file = ::lseek(fd_.get(), 0, SEEK_CUR) >= 0;
    if (!is_file && !interrupted()) ::poll(nullptr, 0, 100);
    return interrupted();
  }

  std::size_t longest_line_;
  std::string name_;
  Descriptor fd_;
  Buffer buffer_;
  std::string_view unfinished_;
  std::uint64_t line_ = 1;
  bool at_end_ = false;
};

}  // namespace runnel::tools
