#include "tools/follow/file_content.h"

#include <fcntl.h>
#include <runnel/units.h>
#include <zstd.h>

#include <algorithm>
#include <span>

#define ZLIB_CONST
#include <zlib.h>

#include "stream/base/errors.h"
#include "tools/follow/rotated_names.h"

namespace runnel::tools::follow {
namespace {

constexpr std::size_t block_bytes = 64_KiB;

Packing packing_of(std::string_view start) {
  if (start.starts_with("\x1f\x8b")) return Packing::gzip;
  if (start.starts_with("\x28\xb5\x2f\xfd")) return Packing::zstd;
  const bool is_bzip2 = start.starts_with("BZh") && start.find("1AY&SY") == 4;
  // These are xz, lz4, zip and compress.
  for (const std::string_view magic : {"\3757zXZ", "\x04\x22\x4d\x18", "PK\x03\x04", "\x1f\x9d"}) {
    if (start.starts_with(magic)) return Packing::unsupported;
  }
  return is_bzip2 ? Packing::unsupported : Packing::plain;
}

}  // namespace

/// Unpacks a file from its start, and keeps the bytes from the last place that was asked for.
class FileContent::Unpacker {
 public:
  explicit Unpacker(Packing packing) {
    constexpr int with_gzip_header = 16;
    if (packing == Packing::zstd) zstd_.reset(ZSTD_createDStream());
    if (!zstd_ && inflateInit2(&gzip_, MAX_WBITS + with_gzip_header) != Z_OK)
      throw std::bad_alloc{};
  }
  Unpacker(const Unpacker&) = delete;
  Unpacker& operator=(const Unpacker&) = delete;
  ~Unpacker() { inflateEnd(&gzip_); }

  std::string read(const FileContent& file, std::uint64_t position, std::size_t bytes) {
    for (bool has_more = true;; has_more = unpack_some(file)) {
      const std::size_t passed = std::min<std::uint64_t>(position - start_, kept_.size());
      kept_.erase(0, passed);
      start_ += passed;
      if (!has_more || (start_ == position && kept_.size() >= bytes)) return kept_.substr(0, bytes);
    }
  }

  [[nodiscard]] std::uint64_t start() const { return start_; }
  [[nodiscard]] bool is_cut_off() const { return is_at_end_ && !is_whole_; }

 private:
  struct Step {
    std::size_t taken = 0;
    std::size_t made = 0;
    bool is_whole = false;
  };

  bool unpack_some(const FileContent& file) {
    const std::string input = file.read_stored(taken_, block_bytes);
    const std::size_t size = kept_.size();
    kept_.resize(size + 4 * block_bytes);
    const std::span<char> room = std::span{kept_}.subspan(size);
    const Step step = zstd_ ? step_zstd(input, room) : step_gzip(input, room);
    kept_.resize(size + step.made);
    taken_ += step.taken;
    is_at_end_ = step.taken == 0 && step.made == 0;
    // What follows a whole stream and yields nothing is padding.
    if (step.is_whole || step.made > 0) is_whole_ = step.is_whole;
    return !is_at_end_;
  }

  Step step_gzip(std::string_view input, std::span<char> room) {
    gzip_.next_in = reinterpret_cast<const Bytef*>(input.data());
    gzip_.avail_in = static_cast<uInt>(input.size());
    gzip_.next_out = reinterpret_cast<Bytef*>(room.data());
    gzip_.avail_out = static_cast<uInt>(room.size());
    const bool is_whole = inflate(&gzip_, Z_NO_FLUSH) == Z_STREAM_END;
    if (is_whole) inflateReset(&gzip_);
    return {input.size() - gzip_.avail_in, room.size() - gzip_.avail_out, is_whole};
  }

  Step step_zstd(std::string_view input, std::span<char> room) {
    ZSTD_inBuffer from{input.data(), input.size(), 0};
    ZSTD_outBuffer to{room.data(), room.size(), 0};
    const std::size_t result = ZSTD_decompressStream(zstd_.get(), &to, &from);
    return ZSTD_isError(result) != 0 ? Step{} : Step{from.pos, to.pos, result == 0};
  }

  z_stream gzip_{};
  std::unique_ptr<ZSTD_DStream, decltype(&ZSTD_freeDStream)> zstd_{nullptr, ZSTD_freeDStream};
  std::uint64_t taken_ = 0;
  std::uint64_t start_ = 0;
  std::string kept_;
  bool is_at_end_ = false;
  bool is_whole_ = false;
};

FileContent::FileContent(std::string path, const FileStatus& expected)
    : path_{std::move(path)}, fd_{::open(path_.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)} {
  if (!fd_ && errno != ENOENT) throw Unreadable{file_error("open", path_, errno)};
  if (!fd_ || !status().is_same_file(expected)) throw Moved{file_error("open", path_, ENOENT)};
  constexpr std::size_t longest_magic = 10;
  const std::string start = read_stored(0, longest_magic);
  // A compressed file that has only been begun yields nothing, whichever way it is unpacked.
  const bool is_begun = start.size() < longest_magic && without_packing_suffix(path_) != path_;
  packing_ = is_begun ? Packing::gzip : packing_of(start);
}

FileContent::FileContent(FileContent&& other) noexcept = default;
FileContent& FileContent::operator=(FileContent&& other) noexcept = default;
FileContent::~FileContent() = default;

std::string FileContent::read_stored(std::uint64_t position, std::size_t bytes) const {
  std::string text(bytes, '\0');
  const ssize_t count = ::pread(fd_.get(), text.data(), bytes, static_cast<off_t>(position));
  if (count < 0) throw Unreadable{file_error("read", path_, errno)};
  text.resize(count);
  return text;
}

std::string FileContent::read(std::uint64_t position, std::size_t bytes) {
  if (packing_ == Packing::plain) return read_stored(position, bytes);
  if (packing_ == Packing::unsupported) return {};
  if (!unpacker_ || position < unpacker_->start()) unpacker_ = std::make_unique<Unpacker>(packing_);
  return unpacker_->read(*this, position, bytes);
}

std::optional<std::uint64_t> FileContent::find_data(std::uint64_t position, std::uint64_t end) {
  while (position < end) {
    if (packing_ == Packing::plain) {
      const off_t data = ::lseek(fd_.get(), static_cast<off_t>(position), SEEK_DATA);
      if (data < 0 && errno == ENXIO) break;
      if (data >= 0) position = data;
    }
    const std::string bytes = read(position, block_bytes);
    if (bytes.empty()) break;
    if (const std::size_t zeros = bytes.find_first_not_of('\0'); zeros != std::string::npos)
      return position + zeros;
    position += bytes.size();
  }
  return std::nullopt;
}

std::uint64_t FileContent::length() {
  if (packing_ == Packing::plain) return status().size;
  read(std::numeric_limits<std::uint64_t>::max(), 1);
  return unpacker_ ? unpacker_->start() : 0;
}

bool FileContent::is_cut_off() const { return unpacker_ && unpacker_->is_cut_off(); }

void FileContent::rest() { unpacker_.reset(); }

std::string FileContent::present_path() const {
  std::error_code unknown;
  return std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", fd_.get()), unknown);
}

// The kernel grants a read lease only on a file that has no writer.
std::optional<bool> FileContent::has_writer() const {
  if (::fcntl(fd_.get(), F_SETLEASE, F_RDLCK) != 0)
    return errno == EAGAIN ? std::optional{true} : std::nullopt;
  ::fcntl(fd_.get(), F_SETLEASE, F_UNLCK);
  return false;
}

// A new descriptor has the lowest number that is free, so its number tells how many are in use.
bool FileContent::is_one_too_many() const {
  static const std::size_t limit = open_file_limit();
  return static_cast<std::size_t>(fd_.get()) >= limit - std::min<std::size_t>(limit / 2, 256);
}

}  // namespace runnel::tools::follow
