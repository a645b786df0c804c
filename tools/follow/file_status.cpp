#include "tools/follow/file_status.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <chrono>

namespace runnel::tools::follow {
namespace {

thread_local const Stamps* stand_in = nullptr;

FileTime nanoseconds_of(const statx_timestamp& time) {
  // The arithmetic is unsigned, since a file can have any time.
  return static_cast<FileTime>(static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000 +
                               time.tv_nsec);
}

FileStatus status_at(int fd, const char* path, int flags) {
  struct statx found{};
  if (::statx(fd, path, flags, STATX_BASIC_STATS | STATX_BTIME, &found) != 0) return {};
  FileStatus::Kind kind = FileStatus::Kind::other;
  if (S_ISREG(found.stx_mode)) kind = FileStatus::Kind::regular;
  if (S_ISDIR(found.stx_mode)) kind = FileStatus::Kind::directory;
  FileStatus status{
      .kind = kind,
      .device = makedev(found.stx_dev_major, found.stx_dev_minor),
      .inode = found.stx_ino,
      .size = found.stx_size,
      .links = found.stx_nlink,
      .born = (found.stx_mask & STATX_BTIME) != 0 ? nanoseconds_of(found.stx_btime) : 0,
      .modified = nanoseconds_of(found.stx_mtime),
      .changed = nanoseconds_of(found.stx_ctime)};
  if (stand_in != nullptr) stand_in->restamp(status);
  return status;
}

}  // namespace

void use_stamps(const Stamps* stamps) { stand_in = stamps; }

FileTime wall_time() {
  if (stand_in != nullptr) return stand_in->now();
  return std::chrono::nanoseconds{std::chrono::system_clock::now().time_since_epoch()}.count();
}

FileStatus FileStatus::of(const std::string& path) { return status_at(AT_FDCWD, path.c_str(), 0); }

FileStatus FileStatus::of(int fd) { return status_at(fd, "", AT_EMPTY_PATH); }

}  // namespace runnel::tools::follow
