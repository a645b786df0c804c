#include "broker/directory/store_access.h"

#include <fcntl.h>
#include <runnel/format/segment.h>
#include <sys/stat.h>
#include <unistd.h>

#include <tuple>

#include "stream/base/errors.h"
#include "stream/base/small_files.h"

namespace runnel::broker {
namespace {

namespace fs = std::filesystem;

/// Returns false if the file belongs to another user.
bool try_to_set_mode(const fs::path& path, fs::perms mode,
                     fs::perm_options how = fs::perm_options::replace) {
  std::error_code error;
  fs::permissions(path, mode, how, error);
  if (error && error.value() != EPERM) throw file_error("set the access to", path, error.value());
  return !error;
}

void share_segments(const fs::path& topics, fs::perms directory_mode) {
  for (const auto& entry :
       fs::recursive_directory_iterator{topics, fs::directory_options::skip_permission_denied}) {
    if (entry.is_symlink()) continue;
    try_to_set_mode(entry.path(), entry.is_directory() ? directory_mode : fs::perms::group_read,
                    fs::perm_options::add);
  }
}

}  // namespace

void require_writable(const fs::path& directory) {
  if (::faccessat(AT_FDCWD, directory.c_str(), R_OK | W_OK | X_OK, AT_EACCESS) == 0 ||
      errno != EACCES)
    return;
  throw make_error(ErrorCode::access_denied,
                   "cannot use {}: {}. Run as its owner, or give it to this user with "
                   "'sudo chown {}'",
                   quote(directory.native()), errno_text(EACCES), ::geteuid());
}

void refuse_public_directory(const fs::path& directory) {
  if ((fs::status(directory).permissions() & fs::perms::others_write) == fs::perms::none ||
      try_to_set_mode(directory, fs::perms::others_write, fs::perm_options::remove))
    return;
  throw make_error(
      ErrorCode::access_denied,
      "every user can write to {}, and only its owner can change that. Name a directory "
      "inside it, such as {}, or run 'sudo chmod o-w' on it",
      quote(directory.native()), quote((directory / "runnel").native()));
}

void set_store_access(const fs::path& data_directory, bool shared) {
  using fs::perms;
  const perms wanted =
      shared ? perms::owner_all | perms::group_all | perms::set_gid : perms::owner_all;
  const fs::path topics = format::topics_directory(data_directory);
  const bool is_new = !fs::exists(topics);
  const bool was_private =
      (fs::status(data_directory).permissions() & perms::group_all) == perms::none;
  // The data directory may be the root of a volume that belongs to another user than the store.
  // Making that private would lock out the store's owner.
  if (is_new || facts_of(topics).st_uid == facts_of(data_directory).st_uid)
    try_to_set_mode(data_directory, wanted);
  make_directories(topics);
  if (shared && (was_private || fs::status(topics).permissions() != wanted))
    share_segments(topics, wanted);
  try_to_set_mode(topics, wanted);
}

void match_store_access(const fs::path& file, const fs::path& data_directory) {
  if (!fs::is_regular_file(fs::symlink_status(file))) return;
  const struct stat model = facts_of(format::topics_directory(data_directory));
  try_to_set_mode(file, static_cast<fs::perms>(S_IRUSR | S_IWUSR | (model.st_mode & S_IRGRP)));
  hand_over(file, model);
  // A catalog's own directory need not have the store's group. The group is changed only where it
  // differs, since only one of its members may do that.
  if (facts_of(file).st_gid != model.st_gid)
    std::ignore = ::lchown(file.c_str(), static_cast<uid_t>(-1), model.st_gid);
}

bool comes_with_a_volume(const fs::path& name) {
  return name == "lost+found" || name == ".snapshot" || name == ".zfs";
}

}  // namespace runnel::broker
