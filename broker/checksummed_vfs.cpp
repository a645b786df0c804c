#include "broker/checksummed_vfs.h"

#include <runnel/format/batch.h>
#include <sqlite3.h>

#include <map>
#include <mutex>

namespace runnel::broker {
namespace {

constexpr int content_bytes = page_bytes - page_checksum_bytes;

// Each begins with SQLite's own struct, so a pointer to that is a pointer to the whole.
struct LayeredVfs {
  sqlite3_vfs vfs;
  sqlite3_vfs* base;
};
struct LayeredMethods {
  sqlite3_io_methods methods;
  const sqlite3_io_methods* base;
};

const sqlite3_io_methods& base_methods(sqlite3_file* file) {
  return *reinterpret_cast<const LayeredMethods*>(file->pMethods)->base;
}

// The page's number is in it, so that a page in the wrong place fails too.
std::uint64_t page_checksum(const char* page, sqlite3_int64 position) {
  return static_cast<std::uint64_t>(position / page_bytes) << 32 |
         format::crc32c({page, content_bytes});
}

int read_page(sqlite3_file* file, void* out, int size, sqlite3_int64 position) {
  const int result = base_methods(file).xRead(file, out, size, position);
  if (result != SQLITE_OK || size != page_bytes) return result;
  const auto* page = static_cast<const char*>(out);
  return format::load<std::uint64_t>(page + content_bytes) == page_checksum(page, position)
             ? SQLITE_OK
             : SQLITE_CORRUPT;
}

int write_page(sqlite3_file* file, const void* bytes, int size, sqlite3_int64 position) {
  if (size != page_bytes) return base_methods(file).xWrite(file, bytes, size, position);
  std::array<char, page_bytes> page{};
  std::memcpy(page.data(), bytes, content_bytes);
  format::store(&page[content_bytes], page_checksum(page.data(), position));
  return base_methods(file).xWrite(file, page.data(), size, position);
}

int open_layered(sqlite3_vfs* vfs, const char* name, sqlite3_file* file, int flags, int* granted) {
  sqlite3_vfs* const base = reinterpret_cast<LayeredVfs*>(vfs)->base;
  const int result = base->xOpen(base, name, file, flags, granted);
  if (result != SQLITE_OK || (flags & SQLITE_OPEN_MAIN_DB) == 0) return result;
  // SQLite has made room for this behind the base's own state.
  auto* const layered = new (reinterpret_cast<char*>(file) + format::padded(base->szOsFile))
      LayeredMethods{*file->pMethods, file->pMethods};
  layered->methods.xRead = read_page;
  layered->methods.xWrite = write_page;
  layered->methods.iVersion =
      std::min(layered->methods.iVersion, 2);  // 3 could map pages past the check.
  file->pMethods = &layered->methods;
  return SQLITE_OK;
}

}  // namespace

const char* checksummed_vfs(const std::string& base) {
  // Never destroyed, since SQLite keeps pointers into it.
  static auto& registered = *new std::map<std::string, LayeredVfs>;
  static std::mutex mutex;
  const std::lock_guard lock{mutex};
  const auto [entry, fresh] = registered.try_emplace("runnel-checksums-" + base);
  if (fresh) {
    LayeredVfs& layered = entry->second;
    layered.base = sqlite3_vfs_find(base.empty() ? nullptr : base.c_str());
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
