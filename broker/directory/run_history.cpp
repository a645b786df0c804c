#include "broker/directory/run_history.h"

#include <fcntl.h>

#include <fstream>

#include "broker/directory/store_access.h"
#include "stream/base/descriptor.h"
#include "stream/base/errors.h"
#include "stream/base/small_files.h"

namespace runnel::broker {
namespace {

constexpr std::size_t kept_digits = 16;

}  // namespace

RunHistory::RunHistory(const std::filesystem::path& data_directory)
    : path_{data_directory / runs_file} {
  std::ifstream file{path_};
  if (!file && errno != ENOENT) throw file_error("read", path_, errno);
  for (std::string run; std::getline(file, run);) runs_.insert(run);
  match_store_access(path_, data_directory);
}

bool RunHistory::has(std::string_view run_id) const {
  return runs_.contains(run_id.substr(0, kept_digits));
}

void RunHistory::add(std::string_view run_id) {
  const bool is_first = runs_.empty();
  const auto [run, is_new] = runs_.emplace(run_id.substr(0, kept_digits));
  if (!is_new) return;
  // The newline goes in front, so that a half-written line from a crash cannot join this one.
  const std::string line = '\n' + *run;
  const Descriptor file{
      ::open(path_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR)};
  if (!file) throw file_error("open", path_, errno);
  match_store_access(path_, path_.parent_path());
  errno = ENOSPC;  // A short write sets none.
  if (::write(file.get(), line.data(), line.size()) != std::ssize(line) || ::fsync(file.get()) != 0)
    throw file_error("write", path_, errno);
  if (is_first) sync_path(path_.parent_path());
}

}  // namespace runnel::broker
