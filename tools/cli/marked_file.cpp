#include "tools/cli/marked_file.h"

#include <fcntl.h>
#include <runnel/format/batch.h>
#include <runnel/units.h>

#include <algorithm>

#include "stream/base/errors.h"

namespace runnel::tools {
namespace {

constexpr std::size_t most_head_bytes = 1_KiB;
constexpr std::size_t most_tail_bytes = 1_KiB;
constexpr std::size_t bytes_per_read = 1_MiB;
constexpr std::size_t most_lines_per_read = 20'000;

std::string_view tail_of(std::string_view bytes) {
  return bytes.substr(bytes.size() - std::min(bytes.size(), most_tail_bytes));
}

}  // namespace

std::int64_t MarkedFile::changed_ns() const {
  return status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
}

std::string MarkedFile::read(std::uint64_t position, std::size_t bytes) const {
  std::string text(bytes, '\0');
  const ssize_t count = ::pread(fd.get(), text.data(), bytes, static_cast<off_t>(position));
  if (count < 0) throw file_error("read", name, errno);
  text.resize(count);
  return text;
}

bool MarkedFile::starts_like(const Mark& other) const {
  return format::crc32c(read(0, other.head_bytes)) == other.head_crc;
}

bool MarkedFile::continues(const Mark& other) const {
  const std::size_t bytes = std::min<std::uint64_t>(other.offset, most_tail_bytes);
  return size() >= other.offset && starts_like(other) &&
         format::crc32c(read(other.offset - bytes, bytes)) == other.tail_crc;
}

bool MarkedFile::is_start_of(const MarkedFile& other) const {
  const std::size_t bytes = std::min<std::uint64_t>(size(), most_tail_bytes);
  return size() <= other.size() && read(size() - bytes, bytes) == other.read(size() - bytes, bytes);
}

bool MarkedFile::may_be_copy_of(const MarkedFile& original) const {
  const std::chrono::nanoseconds age =
      std::chrono::system_clock::now().time_since_epoch() - 1ns * changed_ns();
  return std::chrono::abs(age) <= (size() == 0 ? 1s : quiet_time) && is_start_of(original);
}

void MarkedFile::note_head() {
  const std::string head = read(0, most_head_bytes);
  mark.head_bytes = static_cast<std::uint32_t>(std::min(head.find('\n'), head.size() - 1) + 1);
  mark.head_crc = format::crc32c(head.substr(0, mark.head_bytes));
}

// A program that does not append goes on at its old position after its file was cut short.
void MarkedFile::pass_hole() {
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

std::optional<MarkedFile> MarkedFile::open(const std::filesystem::path& path) {
  MarkedFile file{Descriptor{::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)}, path};
  if (!file.fd && errno != ENOENT) throw file_error("open", path, errno);
  if (!file.fd || ::fstat(file.fd.get(), &file.status) != 0 || !S_ISREG(file.status.st_mode))
    return std::nullopt;
  file.mark.inode = file.status.st_ino;
  return file;
}

void MarkedFile::keep_mark_within() {
  if (mark.offset <= size()) return;
  mark.offset = size();
  const std::size_t bytes = std::min<std::uint64_t>(size(), most_tail_bytes);
  mark.tail_crc = format::crc32c(read(size() - bytes, bytes));
}

bool MarkedFile::read_lines(bool is_finished, const std::function<void(std::string_view)>& visit) {
  if (mark.offset == 0) pass_hole();
  const std::uint64_t unread = size() - mark.offset;
  if (unread == 0 || (searched == size() && !is_finished)) return false;
  // One read has the old bytes too, so a file that is replaced meanwhile is noticed.
  const std::size_t old_bytes = std::min<std::uint64_t>(mark.offset, most_tail_bytes);
  std::string text;
  for (std::size_t bytes = bytes_per_read;
       text.find('\n', old_bytes) == std::string::npos && bytes <= 2 * max_record_bytes;
       bytes *= 2) {
    text = read(mark.offset - old_bytes, old_bytes + std::min<std::uint64_t>(bytes, unread));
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
    const bool is_last_of_file = is_finished && mark.offset + line.size() == size();
    if (end == text.size() && !is_last_of_file && line.size() <= max_record_bytes) break;
    visit(line);
    const std::size_t bytes = std::min(end + 1, text.size()) - start;
    if (mark.offset == 0) {
      mark.head_bytes = static_cast<std::uint32_t>(std::min(bytes, most_head_bytes));
      mark.head_crc = format::crc32c({text.data(), mark.head_bytes});
    }
    mark.offset += bytes;
    start += bytes;
  }
  if (start == old_bytes) searched = size();
  return start > old_bytes;
}

}  // namespace runnel::tools
