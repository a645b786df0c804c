#include "stream/os/local_disk.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include <algorithm>
#include <deque>
#include <random>
#include <thread>

#include "stream/base/descriptor.h"
#include "stream/base/environment.h"
#include "stream/base/logging.h"
#include "stream/base/small_files.h"
#include "stream/os/file_systems.h"
#include "stream/os/io_queue.h"

namespace runnel {
namespace {

namespace fs = std::filesystem;

// Copying this much to or from the page cache takes less time than queueing the request. The
// price is that the I/O thread is held up if the kernel throttles writes.
constexpr std::size_t inline_bytes = 32_KiB;
// The disk gets to work on a write this large at once, and does not idle between two syncs.
constexpr std::size_t early_writeback_bytes = 256_KiB;

constexpr std::size_t largest_page_bytes = 2_MiB;

long perform(const IoRequest& request) {
  const auto position = static_cast<off_t>(request.position);
  long result = 0;
  switch (request.kind) {
    case IoRequest::Kind::read:
      result = ::pread(request.fd, request.bytes.data(), request.bytes.size(), position);
      break;
    case IoRequest::Kind::write:
      result = ::pwrite(request.fd, request.bytes.data(), request.bytes.size(), position);
      break;
    case IoRequest::Kind::start_writeback:
      result =
          ::sync_file_range(request.fd, position, std::ssize(request.bytes), SYNC_FILE_RANGE_WRITE);
      break;
    case IoRequest::Kind::sync:
      result = ::fdatasync(request.fd);
      break;
  }
  return result < 0 ? -errno : result;
}

class PwriteQueue final : public IoQueue {
 public:
  explicit PwriteQueue(LoopThread& loop) : loop_{loop} {}

  void submit(const IoRequest& request, Done done) override {
    const auto result = std::make_shared<long>();
    loop_.offload([request, result] { *result = perform(request); },
                  [result, done = std::move(done)] { done(*result); });
  }

 private:
  LoopThread& loop_;
};

IoBackend backend_from_environment() {
  const std::string name = environment("RUNNEL_IO");
  if (name.empty()) return IoBackend::automatic;
  if (name == "io_uring") return IoBackend::io_uring;
  if (name == "pwrite") return IoBackend::pwrite;
  throw make_error(ErrorCode::invalid_argument, "RUNNEL_IO is {}, and must be io_uring or pwrite",
                   quote(name));
}

std::unique_ptr<IoQueue> make_queue(LoopThread& loop, IoBackend backend) {
  if (backend == IoBackend::automatic) backend = backend_from_environment();
  try {
    if (backend != IoBackend::pwrite) return make_uring_queue(loop);
  } catch (const Error& refusal) {
    if (backend == IoBackend::io_uring) throw;
    static std::atomic_flag said;
    if (!said.test_and_set()) log(LogLevel::warning, "{}: using pwrite and pread", refusal.what());
  }
  return std::make_unique<PwriteQueue>(loop);
}

class LocalFile final : public File, public std::enable_shared_from_this<LocalFile> {
 public:
  LocalFile(LoopThread& loop, IoQueue& queue, Descriptor fd, fs::path path, bool remote = false)
      : loop_{loop}, queue_{queue}, fd_{std::move(fd)}, path_{std::move(path)}, remote_{remote} {}

  void write(FilePosition position, std::span<const char> bytes, DiskDone done) override {
    if (!remote_) return start_write(position, bytes, std::move(done));
    // One at a time, since a later write that landed first would leave a hole for other hosts to
    // see.
    turns_.emplace_back([this, position, bytes, done = std::move(done)] {
      start_write(position, bytes, [this, done](const Result<>& written) {
        turns_.pop_front();
        if (!turns_.empty()) std::exchange(turns_.front(), nullptr)();
        done(written);
      });
    });
    if (turns_.size() == 1) std::exchange(turns_.front(), nullptr)();
  }

  void start_write(FilePosition position, std::span<const char> bytes, DiskDone done) {
    const IoRequest request{IoRequest::Kind::write,
                            fd_.get(),
                            raw(position),
                            {const_cast<char*>(bytes.data()), bytes.size()}};
    transfer(request, 0,
             [this, request, done = std::move(done)](const Result<std::size_t>& result) {
               if (result && !direct_ && request.bytes.size() >= early_writeback_bytes) {
                 IoRequest hint = request;
                 hint.kind = IoRequest::Kind::start_writeback;
                 // If the disk fails at this, the next sync says so.
                 queue_.submit(hint, [self = shared_from_this()](long) {});
               }
               done(without_value(result));
             });
  }

  void read(FilePosition position, std::span<char> bytes, ReadDone done) override {
    const iovec whole{bytes.data(), bytes.size()};
    if (bytes.size() <= inline_bytes &&
        ::preadv2(fd_.get(), &whole, 1, static_cast<off_t>(position), RWF_NOWAIT) ==
            std::ssize(bytes)) {
      return loop_.post([done = std::move(done), size = bytes.size()] { done(size); });
    }
    transfer({IoRequest::Kind::read, fd_.get(), raw(position), bytes}, 0, std::move(done));
  }

  // Asking for a byte that is not cached fetches its page. So a second reader of the same bytes
  // reads through the cache, and leaves them there for all others.
  void read_once(FilePosition position, std::span<char> bytes, ReadDone done) override {
    const iovec first{bytes.data(), 1};
    ::posix_fadvise(fd_.get(), 0, 0, POSIX_FADV_RANDOM);
    set_direct(::preadv2(fd_.get(), &first, 1, static_cast<off_t>(position), RWF_NOWAIT) < 0 &&
               errno == EAGAIN);
    ::posix_fadvise(fd_.get(), 0, 0, POSIX_FADV_NORMAL);
    transfer({IoRequest::Kind::read, fd_.get(), raw(position), bytes}, 0, std::move(done));
  }

  void sync(DiskDone done) override {
    const IoRequest request{.fd = fd_.get()};
    const IoQueue::Done finish = [self = shared_from_this(), done = std::move(done)](long result) {
      done(result < 0 ? tl::unexpected{self->failure("sync", result)} : Result<>{});
    };
    const auto result = std::make_shared<long>();
    // A signal could interrupt a lent thread that waits for the network.
    if (remote_ || !loop_.sync_on_lent_thread([request, result] { *result = perform(request); },
                                              [finish, result] { finish(*result); }))
      queue_.submit(request, finish);
  }

  void release_cache(FilePosition position, std::uint64_t bytes) override {
    loop_.offload(
        [self = shared_from_this(), position, bytes] {
          ::posix_fadvise(self->fd_.get(), static_cast<off_t>(position), static_cast<off_t>(bytes),
                          POSIX_FADV_DONTNEED);
        },
        [] {});
  }

  // The kernel keeps a page that the range covers only in part, and pages can be this large.
  void forget_cache_now(FilePosition position, std::uint64_t bytes) override {
    const std::uint64_t start = raw(position) - raw(position) % largest_page_bytes;
    ::posix_fadvise(fd_.get(), static_cast<off_t>(start),
                    static_cast<off_t>(bytes + 2 * largest_page_bytes), POSIX_FADV_DONTNEED);
  }

  bool set_direct(bool direct) override {
    if (direct == direct_) return true;
    if ((direct && refuses_direct_) || ::fcntl(fd_.get(), F_SETFL, direct ? O_DIRECT : 0) != 0)
      return false;
    direct_ = direct;
    return true;
  }

  void allocate(FilePosition first, FilePosition end, DiskDone done) override {
    const auto error = std::make_shared<int>();
    loop_.offload(
        [fd = fd_.get(), first, end, error] {
          const auto size = static_cast<off_t>(raw(end) - raw(first));
          if (::fallocate(fd, 0, static_cast<off_t>(first), size) != 0) *error = errno;
        },
        [self = shared_from_this(), error, done = std::move(done)] {
          done(*error != 0 ? tl::unexpected{self->failure("allocate", -*error)} : Result<>{});
        });
  }

  std::uint64_t size_now() override {
    struct stat facts{};
    if (::fstat(fd_.get(), &facts) != 0) throw failure("use", -errno);
    return facts.st_size;
  }

  std::string read_now(FilePosition position, std::size_t bytes) override {
    std::string result(bytes, '\0');
    result.resize(read_into_now(position, result));
    return result;
  }

  std::size_t read_into_now(FilePosition position, std::span<char> bytes) override {
    std::size_t filled = 0;
    while (filled < bytes.size()) {
      const long count = perform(
          {IoRequest::Kind::read, fd_.get(), raw(position) + filled, bytes.subspan(filled)});
      if (direct_ && gives_up_direct(count)) continue;
      if (count < 0) throw failure("read", count);
      filled += count;
      // What would follow is not a whole block.
      if (count == 0 || (direct_ && filled % format::block_bytes != 0)) break;
    }
    return filled;
  }

  void write_now(FilePosition position, std::string_view bytes) override {
    while (!bytes.empty()) {
      const long count = perform({IoRequest::Kind::write,
                                  fd_.get(),
                                  raw(position),
                                  {const_cast<char*>(bytes.data()), bytes.size()}});
      if (count <= 0) throw failure("write to", count < 0 ? count : -ENOSPC);
      position = position + count;
      bytes.remove_prefix(count);
    }
  }

  void allocate_now(std::uint64_t bytes) override {
    if (bytes == 0) return;
    if (const int error = ::posix_fallocate(fd_.get(), 0, static_cast<off_t>(bytes)); error != 0)
      throw failure("allocate", -error);
    // ZFS says yes and reserves nothing.
    if (static_cast<std::uint64_t>(facts_of(path_).st_blocks) * S_BLKSIZE < bytes)
      fill_with_noise(bytes);
  }

  void sync_now() override {
    if (const long result = perform({.fd = fd_.get()}); result < 0) throw failure("sync", result);
  }

 private:
  [[nodiscard]] Error failure(std::string_view action, long result) const {
    return file_error(action, path_, static_cast<int>(-result));
  }

  // A direct transfer is refused if the disk has larger blocks, or a short write has ended inside
  // one. It is then made again through the page cache.
  bool gives_up_direct(long result) {
    if (result != -EINVAL || !set_direct(false)) return false;
    refuses_direct_ = true;
    return true;
  }

  // Zeros or a pattern would be compressed away.
  void fill_with_noise(std::uint64_t bytes) {
    std::mt19937_64 noise{std::random_device{}()};
    std::vector<std::uint64_t> words(16_KiB);
    const std::string_view block{reinterpret_cast<char*>(words.data()),
                                 words.size() * sizeof words[0]};
    for (std::uint64_t filled = 0; filled < bytes; filled += block.size()) {
      std::ranges::generate(words, std::ref(noise));
      write_now(FilePosition{filled}, block.substr(0, bytes - filled));
    }
    sync_now();
  }

  // Carries on after short reads and writes.
  void transfer(IoRequest request, std::size_t so_far, ReadDone done) {
    IoQueue::Done next = [self = shared_from_this(), request, so_far, direct = direct_,
                          done = std::move(done)](long result) mutable {
      if (direct && self->gives_up_direct(result))
        return self->transfer(request, so_far, std::move(done));
      const bool reading = request.kind == IoRequest::Kind::read;
      if (result == 0 && !reading && !request.bytes.empty()) result = -EIO;
      if (result < 0 && result != -EINTR) {
        return done(tl::unexpected{self->failure(reading ? "read" : "write to", result)});
      }
      const std::size_t count = std::max(result, 0L);
      if (result == 0 || count == request.bytes.size()) return done(so_far + count);
      request.position += count;
      request.bytes = request.bytes.subspan(count);
      self->transfer(request, so_far + count, std::move(done));
    };
    if (request.kind == IoRequest::Kind::write && request.bytes.size() <= inline_bytes &&
        !remote_ && !direct_) {
      loop_.post([result = perform(request), next = std::move(next)] { next(result); });
    } else {
      queue_.submit(request, std::move(next));
    }
  }

  LoopThread& loop_;
  IoQueue& queue_;
  Descriptor fd_;
  fs::path path_;
  /// Even a small write may wait for the network.
  bool remote_;
  std::deque<Task> turns_;
  bool direct_ = false;
  bool refuses_direct_ = false;
};

// What is made in a directory gets that directory's owner and access, whatever the user and the
// umask of the process: the broker alone decides who shares the data.
struct stat facts_of_parent(const fs::path& path) {
  struct stat parent{};
  if (::stat(path.parent_path().c_str(), &parent) != 0) throw file_error("create", path, errno);
  return parent;
}

// A disk that is told to discard much at once holds up everyone's syncs meanwhile.
bool punch_in_steps(int fd, off_t first, off_t end) {
  constexpr off_t step = 2_MiB;
  for (first = std::max(first, ::lseek(fd, first, SEEK_DATA)); first < end;) {
    const off_t next = std::min(end, (first / step + 1) * step);
    const auto start = std::chrono::steady_clock::now();
    if (::fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, first, next - first) != 0)
      return false;
    std::this_thread::sleep_for(std::chrono::steady_clock::now() - start);
    first = next;
  }
  return true;
}

class SystemDisk final : public LocalDisk {
 public:
  SystemDisk(LoopThread& loop, IoBackend backend)
      : loop_{loop}, queue_{make_queue(loop, backend)} {}

  void drain() override { queue_->drain(); }

  std::shared_ptr<File> create(const fs::path& path) override {
    const struct stat parent = facts_of_parent(path);
    // The broker frees parts of a segment, whichever member of the group wrote it.
    const mode_t mode = parent.st_mode & (S_IRUSR | S_IWUSR | S_IRGRP | S_IWGRP);
    Descriptor fd{::open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode)};
    if (!fd || ::fchmod(fd.get(), mode) != 0) throw file_error("create", path, errno);
    if (!hand_over(fd.get(), parent) && (mode & S_IRGRP) == 0) {
      remove_now(path);
      throw make_error(ErrorCode::access_denied,
                       "cannot give {} to user {}, who owns its directory and could not read it: "
                       "run as that user",
                       quote(path.native()), parent.st_uid);
    }
    return std::make_shared<LocalFile>(loop_, *queue_, std::move(fd), path,
                                       network_file_system(path).has_value());
  }

  std::shared_ptr<File> open(const fs::path& path) override {
    Descriptor fd{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
    if (!fd && errno == ENOENT) return nullptr;
    if (!fd) throw file_error("open", path, errno);
    return std::make_shared<LocalFile>(loop_, *queue_, std::move(fd), path);
  }

  void make_directory(const fs::path& path) override {
    const struct stat parent = facts_of_parent(path);
    const mode_t mode = parent.st_mode & (S_ISGID | S_IRWXU | S_IRWXG);
    const bool made = ::mkdir(path.c_str(), mode) == 0;
    if (made ? ::chmod(path.c_str(), mode) != 0 : errno != EEXIST)
      throw file_error("create", path, errno);
    if (made) hand_over(path, parent);
  }

  void sync_directory(const fs::path& path) override { sync_path(path); }

  std::optional<std::string_view> network_file_system(const fs::path& path) override {
    return runnel::network_file_system(path);
  }

  bool is_read_only(const fs::path& path) override {
    return ::access(path.c_str(), W_OK) != 0 && errno == EROFS;
  }

  std::vector<std::string> list(const fs::path& path) override {
    std::vector<std::string> names;
    std::error_code error;
    for (fs::directory_iterator entry{path, error}; !error && entry != fs::directory_iterator{};
         entry.increment(error)) {
      names.push_back(entry->path().filename());
    }
    if (error && error.value() != ENOENT) throw file_error("list", path, error.value());
    return names;
  }

  void remove_now(const fs::path& path) override {
    if (::unlink(path.c_str()) != 0 && errno != ENOENT) throw file_error("remove", path, errno);
  }

  void truncate_now(const fs::path& path, FilePosition end) override {
    const Descriptor fd{::open(path.c_str(), O_WRONLY | O_NOFOLLOW | O_CLOEXEC)};
    if (!fd || ::ftruncate(fd.get(), static_cast<off_t>(end)) != 0)
      throw file_error("shorten", path, errno);
  }

  // On a helper thread, because unlinking a large file takes long.
  void remove(const fs::path& directory, std::vector<std::string> names, DiskDone done) override {
    loop_.offload_attempt(
        [this, directory, names = std::move(names)] { remove_durably(directory, names); },
        std::move(done));
  }

  void punch_hole(const fs::path& path, FilePosition first, FilePosition end,
                  DiskDone done) override {
    const auto punch = [path, first, end] {
      const Descriptor fd{::open(path.c_str(), O_WRONLY | O_NOFOLLOW | O_CLOEXEC)};
      if (!fd && errno == ENOENT) return;
      if (!fd || !punch_in_steps(fd.get(), static_cast<off_t>(first), static_cast<off_t>(end)))
        throw file_error("free part of", path, errno);
    };
    loop_.offload_attempt(punch, std::move(done));
  }

 private:
  void remove_durably(const fs::path& directory, const std::vector<std::string>& names) {
    std::error_code error;
    if (!fs::exists(directory, error) && !error) return;
    for (const std::string& name : names) {
      fs::remove_all(directory / name, error);
      if (error) throw file_error("remove", directory / name, error.value());
    }
    sync_directory(directory);
  }

  LoopThread& loop_;
  std::unique_ptr<IoQueue> queue_;
};

}  // namespace

std::unique_ptr<LocalDisk> make_local_disk(LoopThread& loop, IoBackend backend) {
  return std::make_unique<SystemDisk>(loop, backend);
}

}  // namespace runnel
