#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "stream/base/errors.h"

namespace runnel {
namespace {

// Another user's file in this user's directory is what a command under sudo leaves behind.
std::string advice_on_owner(const std::filesystem::path& path) {
  struct stat file{};
  struct stat directory{};
  if (::stat(path.c_str(), &file) != 0 || ::stat(path.parent_path().c_str(), &directory) != 0 ||
      directory.st_uid != ::geteuid() || file.st_uid == directory.st_uid)
    return {};
  return fmt::format(". It belongs to user {}: take it back with 'sudo chown {}'", file.st_uid,
                     directory.st_uid);
}

}  // namespace

std::string errno_text(int errno_value) { return std::generic_category().message(errno_value); }

Result<> attempt(const std::function<void()>& work) try {
  work();
  return {};
} catch (const Error& error) {
  return tl::unexpected{error};
} catch (const std::exception& error) {
  return tl::unexpected{Error{ErrorCode::internal, error.what()}};
}

Error file_error(std::string_view action, const std::filesystem::path& path, int errno_value) {
  ErrorCode code = ErrorCode::io_error;
  if (errno_value == ENOSPC || errno_value == EDQUOT) code = ErrorCode::disk_full;
  if (errno_value == EACCES || errno_value == EPERM) code = ErrorCode::access_denied;
  return make_error(code, "cannot {} {}: {}{}", action, quote(path.native()),
                    errno_text(errno_value), errno_value == EACCES ? advice_on_owner(path) : "");
}

}  // namespace runnel
