#include "broker/catalog/checksummed_vfs.h"

#include <runnel/format/batch.h>
#include <sqlite3.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstddef>
#include <map>
#include <mutex>

namespace runnel::broker {
namespace {

constexpr int database_header_bytes = 100;
constexpr std::int64_t frame_bytes = sizeof(LogFrame);
constexpr std::int64_t frame_header_bytes = offsetof(LogFrame, page);

// Each of these structs begins with SQLite's own struct, so a pointer to that is a pointer to the
// whole.
struct LayeredVfs {
  sqlite3_vfs vfs;
  sqlite3_vfs* base;
  bool has_real_files;
};
struct LayeredMethods {
  sqlite3_io_methods methods;
  const sqlite3_io_methods* base;
};

const sqlite3_io_methods& base_methods(sqlite3_file* file) {
  return *reinterpret_cast<const LayeredMethods*>(file->pMethods)->base;
}

bool is_lack_of_space(int errno_value) { return errno_value == ENOSPC || errno_value == EDQUOT; }

// SQLite knows a full disk only by ENOSPC from a write.
int noting_full_disk(sqlite3_file* file, int result) {
  if ((result & 0xff) != SQLITE_IOERR) return result;
  int errno_value = 0;
  base_methods(file).xFileControl(file, SQLITE_FCNTL_LAST_ERRNO, &errno_value);
  return is_lack_of_space(errno_value) ? SQLITE_FULL : result;
}

// SQLite would take the zeros that stand for a missing end as data.
int read_whole(sqlite3_file* file, void* out, std::int64_t size, std::int64_t position) {
  const int result = base_methods(file).xRead(file, out, static_cast<int>(size), position);
  return result == SQLITE_IOERR_SHORT_READ ? SQLITE_CORRUPT : result;
}

int read_checked(sqlite3_file* file, std::span<char> out, std::int64_t position) {
  Page page;
  while (!out.empty()) {
    const std::int64_t skipped = position % page_bytes;
    if (const int result = read_whole(file, page.data(), page_bytes, position - skipped))
      return result;
    if (!is_sealed(page, position / page_bytes)) return SQLITE_CORRUPT;
    const std::int64_t count = std::min<std::int64_t>(std::ssize(out), page_bytes - skipped);
    std::memcpy(out.data(), &page[skipped], count);
    out = out.subspan(count);
    position += count;
  }
  return SQLITE_OK;
}

int read_database(sqlite3_file* file, void* out, int size, sqlite3_int64 position) {
  const int result =
      read_checked(file, {static_cast<char*>(out), static_cast<std::size_t>(size)}, position);
  if (result != SQLITE_CORRUPT || position + size > database_header_bytes) return result;
  // SQLite peeks at the header before it opens the log, which may hold the sound copy of a first
  // page that a power loss tore. It does without the peek, and then reads that page properly.
  std::memset(out, 0, size);
  return SQLITE_IOERR_SHORT_READ;
}

int write_database(sqlite3_file* file, const void* bytes, int size, sqlite3_int64 position) {
  if (size != page_bytes || position % page_bytes != 0) return SQLITE_IOERR_WRITE;
  auto page = format::load<Page>(static_cast<const char*>(bytes));
  seal_page(page, position / page_bytes);
  return write_unchanged(*file, page, position);
}

// SQLite reads and writes a frame's page apart from its header, so the size and the position
// identify a page. It takes a whole frame only to check or make the frame's own sum.
bool is_logged_page(int size, std::int64_t position) {
  return size == page_bytes && position % frame_bytes == sizeof(LogHeader) + frame_header_bytes;
}

int read_sum_before(sqlite3_file* file, std::int64_t frame_position, RunningSum& sum) {
  const std::int64_t end = frame_position - (frame_position > frame_bytes ? page_bytes : 0);
  return read_whole(file, sum.data(), sizeof sum, end - std::int64_t{sizeof sum});
}

int read_log(sqlite3_file* file, void* out, int size, sqlite3_int64 position) {
  if (!is_logged_page(size, position)) return base_methods(file).xRead(file, out, size, position);
  const std::int64_t start = position - frame_header_bytes;
  LogFrame frame{};
  if (const int result = read_whole(file, &frame, frame_bytes, start)) return result;
  if (!is_sealed(frame.page, frame.page_index())) {
    // In a log that version 0.1.0 left, only the frames have sums.
    RunningSum before{};
    if (const int result = read_sum_before(file, start, before)) return result;
    if (frame.sum != frame.sum_after(before)) return SQLITE_CORRUPT;
  }
  std::memcpy(out, frame.page.data(), page_bytes);
  return SQLITE_OK;
}

// SQLite has already written the frame's header, with a sum of the page as it was before sealing.
int write_log(sqlite3_file* file, const void* bytes, int size, sqlite3_int64 position) {
  if (!is_logged_page(size, position))
    return noting_full_disk(file, base_methods(file).xWrite(file, bytes, size, position));
  const std::int64_t start = position - frame_header_bytes;
  LogFrame frame{.page = format::load<Page>(static_cast<const char*>(bytes))};
  RunningSum before{};
  if (const int result = read_whole(file, &frame, frame_header_bytes, start)) return result;
  if (const int result = read_sum_before(file, start, before)) return result;
  seal_page(frame.page, frame.page_index());
  frame.sum = frame.sum_after(before);
  return write_unchanged(*file, {reinterpret_cast<const char*>(&frame), sizeof frame}, start);
}

int sync_layered(sqlite3_file* file, int flags) {
  return noting_full_disk(file, base_methods(file).xSync(file, flags));
}

int truncate_layered(sqlite3_file* file, sqlite3_int64 size) {
  return noting_full_disk(file, base_methods(file).xTruncate(file, size));
}

// When SQLite cannot make a file it tries to open it for reading, which loses the first reason.
bool has_no_room_for(const char* name) {
  return ::mknod(name, S_IFREG | S_IRUSR | S_IWUSR, 0) != 0 && is_lack_of_space(errno);
}

int open_layered(sqlite3_vfs* vfs, const char* name, sqlite3_file* file, int flags, int* granted) {
  const auto& layer = *reinterpret_cast<LayeredVfs*>(vfs);
  const int result = layer.base->xOpen(layer.base, name, file, flags, granted);
  if ((flags & (SQLITE_OPEN_MAIN_DB | SQLITE_OPEN_WAL)) == 0) return result;
  if (result != SQLITE_OK)
    return layer.has_real_files && has_no_room_for(name) ? SQLITE_FULL : result;
  // SQLite has made room for this behind the base's own state.
  auto* const layered = new (reinterpret_cast<char*>(file) + format::padded(layer.base->szOsFile))
      LayeredMethods{*file->pMethods, file->pMethods};
  const bool is_log = (flags & SQLITE_OPEN_WAL) != 0;
  layered->methods.xRead = is_log ? read_log : read_database;
  layered->methods.xWrite = is_log ? write_log : write_database;
  layered->methods.xSync = sync_layered;
  layered->methods.xTruncate = truncate_layered;
  layered->methods.iVersion =
      std::min(layered->methods.iVersion, 2);  // 3 could map pages past the check.
  file->pMethods = &layered->methods;
  return SQLITE_OK;
}

}  // namespace

int read_unchecked(sqlite3_file& file, std::span<char> bytes, std::int64_t position) {
  const int result =
      base_methods(&file).xRead(&file, bytes.data(), static_cast<int>(bytes.size()), position);
  return result == SQLITE_IOERR_SHORT_READ ? SQLITE_OK : result;
}

int write_unchanged(sqlite3_file& file, std::span<const char> bytes, std::int64_t position) {
  return noting_full_disk(
      &file,
      base_methods(&file).xWrite(&file, bytes.data(), static_cast<int>(bytes.size()), position));
}

const char* checksummed_vfs(const std::string& base) {
  // The map is never destroyed, since SQLite keeps pointers into it.
  static auto& registered = *new std::map<std::string, LayeredVfs>;
  static std::mutex mutex;
  const std::lock_guard lock{mutex};
  const auto [entry, fresh] = registered.try_emplace("runnel-checksums-" + base);
  if (fresh) {
    LayeredVfs& layered = entry->second;
    layered.base = sqlite3_vfs_find(base.empty() ? nullptr : base.c_str());
    layered.has_real_files = base.empty();
    layered.vfs = *layered.base;
    layered.vfs.zName = entry->first.c_str();
    layered.vfs.szOsFile =
        static_cast<int>(format::padded(layered.base->szOsFile) + sizeof(LayeredMethods));
    layered.vfs.xOpen = open_layered;
    sqlite3_vfs_register(&layered.vfs, 0);
  }
  return entry->first.c_str();
}

}  // namespace runnel::broker
