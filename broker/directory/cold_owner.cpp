#include "broker/directory/cold_owner.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "broker/directory/store_access.h"
#include "stream/base/descriptor.h"
#include "stream/base/small_files.h"
#include "stream/protocol/credentials.h"

namespace runnel::broker {

std::uint64_t cold_owner(const std::filesystem::path& data_directory, bool shared_file_system) {
  const std::filesystem::path path = data_directory / cold_owner_file;
  const Descriptor file{::open(path.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR)};
  struct statx facts{};
  if (!file || ::statx(file.get(), "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &facts) != 0)
    throw file_error("create", path, errno);
  match_store_access(path, data_directory);
  sync_path(path);
  sync_path(data_directory);
  // The path is part of the number, so that a snapshot which is mounted beside its original gets
  // another. A shared file system uses neither the path nor the time of birth, because its hosts
  // may mount it at different paths, and some cannot read that time.
  const statx_timestamp time =
      shared_file_system || (facts.stx_mask & STATX_BTIME) == 0 ? facts.stx_mtime : facts.stx_btime;
  const std::string digits = sign(
      std::to_string(facts.stx_ino),
      fmt::format("{}.{} {}", time.tv_sec, time.tv_nsec, shared_file_system ? "" : path.native()));
  return std::stoull(digits.substr(0, 15), nullptr, 16) | 1;
}

}  // namespace runnel::broker
