#include "broker/directory/data_directory.h"

#include <fcntl.h>
#include <runnel/format/segment.h>
#include <runnel/units.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <thread>

#include "broker/catalog/catalog.h"
#include "broker/directory/backup_directory.h"
#include "broker/directory/ballast.h"
#include "broker/directory/catalog_directory.h"
#include "broker/directory/store_access.h"
#include "stream/base/errors.h"
#include "stream/base/logging.h"
#include "stream/base/small_files.h"
#include "stream/protocol/credentials.h"

namespace runnel::broker {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t address_field_bytes = 128;
// Anyone who can connect gets a proof that is made from the token, and can try guesses against it.
constexpr std::size_t least_token_bytes = 32;

void check_store_token(std::string_view token) {
  if (token.size() < least_token_bytes) {
    throw make_error(ErrorCode::invalid_argument, "the token must have at least {} characters",
                     least_token_bytes);
  }
  if (user_of_token(token) != admin_name)
    throw Error{ErrorCode::invalid_argument, "the store's token must not be that of a user"};
}

// A broker that was just killed holds its lock until the kernel has torn it down.
bool try_to_lock(const Descriptor& file, const fs::path& path, int kind) {
  const auto deadline = std::chrono::steady_clock::now() + 1s;
  while (::flock(file.get(), kind | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) throw file_error("lock", path, errno);
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(10ms);
  }
  return true;
}

// A power loss during the first start may leave zeros in the file. They count as no secret, since
// anyone could guess them.
std::string stored_secret(const fs::path& path) {
  const std::string stored = read_small_file(path).value_or("");
  return stored.find('\0') == std::string::npos ? stored : "";
}

}  // namespace

DataDirectory::DataDirectory(const BrokerOptions& options, const std::string& token)
    : is_shared_{!options.journal.empty() && !options.leave_journal} {
  const fs::path& path = options.data_directory;
  refuse_url("the data directory", path);
  refuse_url("the catalog's directory", options.catalog_directory);
  check_token(token);
  try {
    make_directories(fs::absolute(path));
    path_ = fs::canonical(path);
    require_writable(path_);
    refuse_unfinished(path_);
    refuse_foreign_directory(options.catalog_directory);
    refuse_public_directory(path_);
    lock();
    set_store_access(path_, options.share_with_group);
    match_store_access(path_ / lock_file, path_);
    catalog_path_ = make_catalog_directory(path_, options.catalog_directory);
    // A backup is a store of its own, also if it was copied over what is left of the original.
    if (fs::exists(path_ / backup_source_file)) {
      for (const std::string_view name : {run_id_file, runs_file}) fs::remove(path_ / name);
    }
  } catch (const fs::filesystem_error& error) {
    if (error.code().value() == EACCES) require_writable(error.path1().parent_path());
    throw file_error("use the directory", error.path1().empty() ? path : error.path1(),
                     error.code().value());
  }
  if (!is_shared_) {
    claim(token);
    announce("");
    return;
  }
  lock_catalog();
  // A standby makes the run id's file, whose presence later shows that the directory is still
  // mounted. Only a leader writes to it.
  const fs::path run_id = path_ / run_id_file;
  if (!Descriptor{::open(run_id.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR)})
    throw file_error("create", run_id, errno);
}

void DataDirectory::check_token(std::string_view token) {
  if (!token.empty()) check_store_token(token);
}

void DataDirectory::claim(const std::string& token) {
  const std::string stored = stored_secret(path_ / token_file);
  token_ = token;
  if (token_.empty()) {
    token_ = stored.empty() ? random_secret()
                            : clean_token(stored, quote((path_ / token_file).native()));
  }
  check_store_token(token_);
  store_token();
  runs_ = RunHistory{path_};
  // Runnel 0.2.0 kept no history of runs. Its last run is added here, since clients know the store
  // by that.
  const std::string last_run = stored_secret(path_ / run_id_file);
  if (!last_run.empty()) remember_run(last_run);
  // Brokers with a journal all keep the first run id. If each term made a new one, a deposed leader
  // could write over that of its successor.
  run_id_ = is_shared_ ? last_run : "";
  if (run_id_.empty()) overwrite(run_id_file, run_id_ = random_secret());
  remember_run(run_id_);
}

void DataDirectory::remember_run(const std::string& run_id) try {
  runs_.add(run_id);
} catch (const Error& error) {
  // The broker must start even on a full disk. The next start adds this run from the run id's file.
  if (error.code() != ErrorCode::disk_full) throw;
}

void DataDirectory::store_token() const {
  if (read_small_file(path_ / token_file) != token_) overwrite(token_file, token_);
  match_store_access(path_ / token_file, path_);
  // The token must survive a power loss, since clients on other hosts keep copies of it.
  sync_path(path_ / token_file);
}

bool DataDirectory::change_token(const std::string& token) {
  const std::string before = token_;
  try {
    token_ = token.empty() ? given_token(path_ / token_file) : token;
    check_store_token(token_);
    store_token();
  } catch (const Error&) {
    token_ = before;
    store_token();
    throw;
  }
  return token_ != before;
}

// Closing the descriptor would not release the lock while a forked child has it too.
DataDirectory::~DataDirectory() { ::flock(lock_.get(), LOCK_UN); }

// The broker changes the directory's permissions, which must not happen to, say, /tmp.
void DataDirectory::refuse_foreign_directory(const fs::path& catalog_directory) const {
  for (const auto& entry : fs::directory_iterator{path_}) {
    const fs::path name = entry.path().filename();
    std::error_code missing;
    if (comes_with_a_volume(name) || fs::equivalent(entry.path(), catalog_directory, missing))
      continue;
    // Another broker may be starting here. It makes its lock file before any other, so the lock is
    // looked for only after a strange file has been seen.
    if (fs::exists(path_ / lock_file) || fs::exists(path_ / catalog_file) ||
        fs::exists(path_ / run_id_file) || fs::exists(path_ / backup_source_file))
      return;
    throw make_error(ErrorCode::invalid_argument,
                     "{} is neither empty nor a Runnel data directory: it holds {} and no {}",
                     quote(path_.native()), quote(name.native()), catalog_file);
  }
}

void DataDirectory::lock() {
  const fs::path path = path_ / lock_file;
  lock_ = Descriptor{::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR)};
  if (!lock_) throw file_error("open", path, errno);
  if (!try_to_lock(lock_, path, is_shared_ ? LOCK_SH : LOCK_EX)) {
    throw make_error(ErrorCode::directory_in_use,
                     "another broker is using {}, or it is being verified or backed up",
                     quote(path_.native()));
  }
  if (is_shared_) return;
  // The lock file gets a length of 1, which tells remove_abandoned_stores() that a broker has had
  // the lock. Unlike a write, that needs no disk space.
  if (::ftruncate(lock_.get(), 1) != 0) throw file_error("write", path, errno);
}

// SQLite's own lock would not do, since the catalog is closed between terms.
void DataDirectory::lock_catalog() {
  catalog_lock_ = Descriptor{::open(catalog_path_.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!catalog_lock_) throw file_error("open", catalog_path_, errno);
  if (!try_to_lock(catalog_lock_, catalog_path_, LOCK_EX)) {
    throw make_error(ErrorCode::directory_in_use,
                     "another broker has its catalog in {}: each needs a directory of its own",
                     quote(catalog_path_.native()));
  }
}

// The file is written in place, which works on a full disk. A client that reads it half-written is
// refused, and tries again.
void DataDirectory::overwrite(std::string_view name, std::string_view text) const {
  try {
    overwrite_file(path_ / name, text, S_IRUSR | S_IWUSR);
  } catch (const Error& error) {
    // A file system that copies on write needs room even to overwrite, so the ballast is given up.
    if (error.code() != ErrorCode::disk_full ||
        ::unlink((catalog_path_ / ballast_file).c_str()) != 0)
      throw;
    overwrite_file(path_ / name, text, S_IRUSR | S_IWUSR);
  }
  match_store_access(path_ / name, path_);
}

void DataDirectory::announce(std::string address) const {
  const bool listens = !address.empty();
  address.resize(address_field_bytes, '\n');
  try {
    overwrite(address_file, address);
  } catch (const Error& error) {
    // The broker must start even on a full disk, since only a running broker can delete topics.
    if (error.code() != ErrorCode::disk_full) throw;
    if (listens)
      log(LogLevel::warning, "{}: verify and backup cannot find this broker", error.what());
  }
}

fs::path usable_token_file(const fs::path& data_directory) {
  const fs::path path = data_directory / token_file;
  const std::string text = read_small_file(path).value_or("");
  try {
    return clean_token(text, token_file).size() < least_token_bytes ? fs::path{} : path;
  } catch (const Error&) {
    return {};
  }
}

void refuse_unfinished(const fs::path& data_directory) {
  if (fs::exists(data_directory / unfinished_file)) {
    throw make_error(ErrorCode::damaged, "{} is from a salvage that did not finish: remove it",
                     quote(data_directory.native()));
  }
}

void make_new_directory(const fs::path& path, const fs::path& source) try {
  if (fs::exists(path)) {
    require_writable(path);
    for (const auto& entry : fs::directory_iterator{path}) {
      if (!comes_with_a_volume(entry.path().filename()))
        throw make_error(ErrorCode::invalid_argument, "{} is not empty", quote(path.native()));
    }
  }
  if (*fs::relative(fs::absolute(path), fs::absolute(source)).begin() != "..") {
    throw make_error(ErrorCode::invalid_argument, "{} is inside {}", quote(path.native()),
                     quote(source.native()));
  }
  make_directories(fs::absolute(path));
  const fs::path topics = format::topics_directory(source);
  hand_over(fs::canonical(path), facts_of(fs::exists(topics) ? topics : source));
} catch (const fs::filesystem_error& error) {
  if (error.code().value() == EACCES) require_writable(error.path1().parent_path());
  throw file_error("use the directory", path, error.code().value());
}

void remove_abandoned_stores(const fs::path& parent, std::string_view prefix) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator{parent, ignored}) {
    if (!entry.path().filename().native().starts_with(prefix)) continue;
    const Descriptor lock{
        ::open((entry.path() / lock_file).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
    // An empty lock file belongs to a broker that is still starting.
    if (struct stat facts{}; lock && ::fstat(lock.get(), &facts) == 0 &&
                             facts.st_uid == ::geteuid() && facts.st_size > 0 &&
                             ::flock(lock.get(), LOCK_EX | LOCK_NB) == 0)
      fs::remove_all(entry.path(), ignored);
  }
}

}  // namespace runnel::broker
