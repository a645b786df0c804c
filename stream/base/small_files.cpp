#include "stream/base/small_files.h"

#include <fcntl.h>
#include <runnel/units.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/predicate.hpp>
#include <fstream>

#include "stream/base/descriptor.h"
#include "stream/base/errors.h"

namespace runnel {

// One slash is enough, since Python's pathlib and some shells make one of two. The message has no
// more than the start, because the rest may hold a password or a signature.
void refuse_url(std::string_view what, const std::filesystem::path& path) {
  const std::string_view text = path.native();
  std::size_t colon = text.find(":/");
  if (colon == std::string_view::npos || colon > text.find('/')) colon = text.find("://");
  // These have no slash: a bucket as rclone or Amazon names it, and a user's home on another host.
  constexpr std::array remotes{"s3", "gs", "gcs", "r2", "b2", "az", "azure", "arn", "localhost"};
  const std::string_view place = text.substr(0, text.find_first_of(":/"));
  const auto is_place = [&](const char* name) { return boost::iequals(place, name); };
  if (text.substr(place.size()).starts_with(':') &&
      (std::ranges::any_of(remotes, is_place) || place.find('@') != std::string_view::npos))
    colon = place.size();
  if (colon == std::string_view::npos) return;
  throw make_error(
      ErrorCode::invalid_argument, "{} must be a path on this host, and {} starts a URL", what,
      quote(text.substr(0, std::min(text.find_first_not_of('/', colon + 1), text.size()))));
}

std::optional<std::string> read_small_file(const std::filesystem::path& path) {
  std::ifstream file{path, std::ios::binary};
  if (!file && errno == ENOENT) return std::nullopt;
  std::string text(8_KiB, '\0');
  text.resize(file.read(text.data(), std::ssize(text)).gcount());
  if (!file.is_open() || file.bad()) throw file_error("read", path, errno);
  return text;
}

void overwrite_file(const std::filesystem::path& path, std::string_view text, mode_t mode) {
  const Descriptor fd{::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, mode)};
  errno = fd ? ENOSPC : errno;  // A short write sets none.
  if (!fd || ::write(fd.get(), text.data(), text.size()) != std::ssize(text) ||
      ::ftruncate(fd.get(), std::ssize(text)) != 0) {
    throw file_error("write", path, errno);
  }
}

void sync_path(const std::filesystem::path& path) {
  const Descriptor fd{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!fd || ::fsync(fd.get()) != 0) throw file_error("sync", path, errno);
}

void make_directories(const std::filesystem::path& path) {
  if (std::filesystem::exists(path)) return;
  make_directories(path.parent_path());
  if (std::filesystem::create_directory(path)) hand_over(path, facts_of(path.parent_path()));
  sync_path(path.parent_path());
}

struct stat facts_of(const std::filesystem::path& path) {
  struct stat facts{};
  if (::stat(path.c_str(), &facts) != 0) throw file_error("use", path, errno);
  return facts;
}

bool hand_over(int fd, const struct stat& model) {
  struct stat facts{};
  if (::fstat(fd, &facts) != 0) return false;
  // A second name could be a link that someone planted to get another file of root's.
  const bool is_ours =
      facts.st_uid == ::geteuid() && (S_ISDIR(facts.st_mode) || facts.st_nlink == 1);
  return facts.st_uid == model.st_uid ||
         (is_ours && ::fchownat(fd, "", model.st_uid, model.st_gid, AT_EMPTY_PATH) == 0);
}

// Closing any other kind of descriptor would drop this process's locks on the file.
bool hand_over(const std::filesystem::path& path, const struct stat& model) {
  const Descriptor fd{::open(path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC)};
  return hand_over(fd.get(), model);
}

}  // namespace runnel
