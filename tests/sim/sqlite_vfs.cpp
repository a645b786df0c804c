#include <sqlite3.h>

#include <cstring>

#include "tests/sim/sim_disk.h"

namespace runnel::sim {
namespace {

struct Mount {
  Storage* storage = nullptr;
  Owner owner;
};

Mount& mount_of(sqlite3_vfs* vfs) { return *static_cast<Mount*>(vfs->pAppData); }

struct OpenFile {
  Mount mount;
  Storage::Node node;
  /// SQLite's own VFS syncs a log's directory along with its first sync.
  std::optional<std::string> unsynced_directory;
  /// As on Linux, a failed sync is reported once to every descriptor that was open.
  std::uint64_t failures_seen = node ? node->failed_syncs : 0;
};

struct Handle {
  sqlite3_file base;
  OpenFile* file;
};

OpenFile& file_of(sqlite3_file* handle) { return *reinterpret_cast<Handle*>(handle)->file; }

int result_of(int error) {
  if (error == 0) return SQLITE_OK;
  return error == ENOSPC ? SQLITE_FULL : SQLITE_IOERR;
}

int read_file(sqlite3_file* handle, void* out, int size, sqlite3_int64 position) {
  const std::string& bytes = file_of(handle).node->cached;
  std::memset(out, 0, size);
  const bool whole =
      position < std::ssize(bytes) &&
      bytes.copy(static_cast<char*>(out), size, position) == static_cast<std::size_t>(size);
  return whole ? SQLITE_OK : SQLITE_IOERR_SHORT_READ;
}

int write_file(sqlite3_file* handle, const void* bytes, int size, sqlite3_int64 position) {
  const OpenFile& file = file_of(handle);
  return result_of(
      file.mount.storage->write(*file.mount.owner, *file.node, position,
                                {static_cast<const char*>(bytes), static_cast<std::size_t>(size)}));
}

int sync_file(sqlite3_file* handle, int /*flags*/) {
  OpenFile& file = file_of(handle);
  int error = file.mount.storage->sync(*file.mount.owner, *file.node, file.node->dirty);
  if (std::exchange(file.failures_seen, file.node->failed_syncs) != file.node->failed_syncs)
    error = EIO;
  if (error == 0 && file.unsynced_directory) {
    file.mount.storage->sync_directory(*file.mount.owner,
                                       *std::exchange(file.unsynced_directory, std::nullopt));
  }
  return result_of(error);
}

const sqlite3_io_methods file_methods{
    .iVersion = 1,
    .xClose = [](sqlite3_file* handle) { return delete &file_of(handle), SQLITE_OK; },
    .xRead = read_file,
    .xWrite = write_file,
    .xTruncate =
        [](sqlite3_file* handle, sqlite3_int64 size) {
          const OpenFile& file = file_of(handle);
          return result_of(file.mount.storage->truncate(*file.mount.owner, *file.node, size));
        },
    .xSync = sync_file,
    .xFileSize =
        [](sqlite3_file* handle, sqlite3_int64* size) {
          return *size = std::ssize(file_of(handle).node->cached), SQLITE_OK;
        },
    .xLock = [](sqlite3_file*, int) { return SQLITE_OK; },
    .xUnlock = [](sqlite3_file*, int) { return SQLITE_OK; },
    .xCheckReservedLock = [](sqlite3_file*, int* locked) { return *locked = 0, SQLITE_OK; },
    .xFileControl = [](sqlite3_file*, int, void*) { return SQLITE_NOTFOUND; },
    .xSectorSize = [](sqlite3_file*) { return 512; },
    .xDeviceCharacteristics = [](sqlite3_file*) { return SQLITE_IOCAP_POWERSAFE_OVERWRITE; }};

int open_file(sqlite3_vfs* vfs, const char* name, sqlite3_file* handle, int flags, int* granted) {
  const Mount& mount = mount_of(vfs);
  handle->pMethods = nullptr;
  if (name != nullptr && (flags & SQLITE_OPEN_CREATE) != 0)
    mount.storage->create(*mount.owner, name);
  OpenFile file{mount, name == nullptr ? std::make_shared<Inode>() : mount.storage->find(name), {}};
  if (!file.node) return SQLITE_CANTOPEN;
  if ((flags & (SQLITE_OPEN_WAL | SQLITE_OPEN_MAIN_JOURNAL)) != 0)
    file.unsynced_directory = std::filesystem::path{name}.parent_path();
  *reinterpret_cast<Handle*>(handle) = {{&file_methods}, new OpenFile{std::move(file)}};
  if (granted != nullptr) *granted = flags;
  return SQLITE_OK;
}

int delete_file(sqlite3_vfs* vfs, const char* name, int sync_directory) {
  const Mount& mount = mount_of(vfs);
  const int error = mount.storage->remove(*mount.owner, name);
  if (error != 0 || sync_directory == 0) return result_of(error);
  return result_of(
      mount.storage->sync_directory(*mount.owner, std::filesystem::path{name}.parent_path()));
}

sqlite3_vfs make_vfs(const char* vfs_name, Mount& mount) {
  sqlite3_vfs vfs = *sqlite3_vfs_find(nullptr);
  vfs.zName = vfs_name;
  vfs.pAppData = &mount;
  vfs.szOsFile = sizeof(Handle);
  vfs.xOpen = open_file;
  vfs.xDelete = delete_file;
  vfs.xAccess = [](sqlite3_vfs* self, const char* name, int, int* exists) {
    const Storage::Node node = mount_of(self).storage->find(name);
    *exists = static_cast<int>(node && !node->cached.empty());
    return SQLITE_OK;
  };
  vfs.xFullPathname = [](sqlite3_vfs*, const char* name, int size, char* out) {
    return sqlite3_snprintf(size, out, "%s", name), SQLITE_OK;
  };
  return vfs;
}

}  // namespace

std::string mount_for_sqlite(Storage& storage, Owner owner, std::size_t broker) {
  static std::array<Mount, 2> mounts;
  static std::array systems{make_vfs("simulated", mounts[0]), make_vfs("standby", mounts[1])};
  sqlite3_vfs_register(&systems.at(broker), 0);
  mounts.at(broker) = {&storage, std::move(owner)};
  return systems.at(broker).zName;
}

}  // namespace runnel::sim
