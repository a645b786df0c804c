#include "tests/sim/sim_disk.h"

#include <runnel/units.h>

#include "tests/sim/machine.h"

namespace runnel::sim {
namespace {

namespace fs = std::filesystem;

struct Host {
  Scheduler& scheduler;
  Storage& storage;
  Owner owner;

  void later(Task task, Duration delay = {}) const {
    scheduler.at(owner, delay + up_to(one_in(30) ? 20ms : 500us), std::move(task));
  }
};

Result<> disk_result(int error, std::string_view action, const fs::path& path) {
  return error == 0 ? Result<>{} : tl::unexpected{file_error(action, path, error)};
}

void require(int error, std::string_view action, const fs::path& path) {
  if (error != 0) throw file_error(action, path, error);
}

class SimFile final : public File {
 public:
  SimFile(Host host, Storage::Node node, fs::path path)
      : host_{std::move(host)}, node_{std::move(node)}, path_{std::move(path)} {}

  void write(FilePosition position, std::span<const char> bytes, DiskDone done) override {
    const bool is_aligned = (raw(position) | bytes.size()) % format::block_bytes == 0;
    const bool is_alone = node_->writes.at(direct_ ? 0 : 1) == 0;
    ++node_->writes.at(direct_ ? 1 : 0);
    host_.later([*this, position, bytes, is_aligned, is_alone, done = std::move(done)] {
      expect(is_aligned || !direct_, "a direct write is not of whole blocks");
      expect(is_alone, "a direct write meets one through the cache");
      --node_->writes.at(direct_ ? 1 : 0);
      finish(host_.storage.write(*host_.owner, *node_, raw(position), {bytes.data(), bytes.size()}),
             "write to", done);
    });
  }

  bool set_direct(bool direct) override {
    direct_ = direct && host_.storage.has_direct_writes;
    return direct_ == direct;
  }

  void allocate(FilePosition /*first*/, FilePosition end, DiskDone done) override {
    host_.later([*this, end, done = std::move(done)] {
      const std::size_t size = node_->cached.size();
      const std::string zeros(std::max(raw(end), size) - size, '\0');
      finish(zeros.empty() ? 0 : host_.storage.write(*host_.owner, *node_, size, zeros), "allocate",
             done);
    });
  }

  void read(FilePosition position, std::span<char> bytes, ReadDone done) override {
    host_.later([*this, position, bytes, done = std::move(done)]() mutable {
      const bool lags = host_.storage.reads_lag && !afresh_ && one_in(8);
      done(read_now(position, lags ? below(bytes.size()) : bytes.size())
               .copy(bytes.data(), bytes.size()));
    });
  }

  void sync(DiskDone done) override {
    host_.later([*this, sectors = node_->dirty,
                 done = std::move(done)] { finish(sync_sectors(sectors), "sync", done); },
                host_.storage.sync_delay ? host_.storage.sync_delay(*node_) : Duration{});
  }

  void release_cache(FilePosition /*position*/, std::uint64_t /*bytes*/) override {}

  void forget_cache_now(FilePosition /*position*/, std::uint64_t /*bytes*/) override {
    afresh_ = true;
    Storage::forget_cache(*node_);
  }

  std::string read_now(FilePosition position, std::size_t bytes) override {
    return raw(position) < node_->cached.size() ? node_->cached.substr(raw(position), bytes) : "";
  }
  std::size_t read_into_now(FilePosition position, std::span<char> bytes) override {
    return read_now(position, bytes.size()).copy(bytes.data(), bytes.size());
  }
  void write_now(FilePosition position, std::string_view bytes) override {
    require(host_.storage.write(*host_.owner, *node_, raw(position), bytes), "write to", path_);
  }
  std::uint64_t size_now() override { return node_->cached.size(); }
  void sync_now() override { require(sync_sectors(node_->dirty), "sync", path_); }
  void allocate_now(std::uint64_t bytes) override {
    require(host_.storage.allocate(*host_.owner, *node_, bytes), "allocate", path_);
  }

 private:
  // As on Linux, each descriptor that was open hears of a failure, whoever's sync met it.
  [[nodiscard]] int sync_sectors(const std::vector<bool>& sectors) const {
    const int error = host_.storage.sync(*host_.owner, *node_, sectors);
    return std::exchange(*failures_seen_, node_->failed_syncs) != node_->failed_syncs ? EIO : error;
  }

  void finish(int error, std::string_view action, const DiskDone& done) const {
    host_.later([done, result = disk_result(error, action, path_)] { done(result); });
  }

  Host host_;
  Storage::Node node_;
  fs::path path_;
  std::shared_ptr<std::uint64_t> failures_seen_ =
      std::make_shared<std::uint64_t>(node_->failed_syncs);
  bool afresh_ = false;
  bool direct_ = false;
};

class SimDisk final : public Disk {
 public:
  explicit SimDisk(Host host) : host_{std::move(host)} {}

  std::shared_ptr<File> create(const fs::path& path) override {
    require(host_.storage.create(*host_.owner, path), "create", path);
    return open(path);
  }
  std::shared_ptr<File> open(const fs::path& path) override {
    Storage::Node node = host_.storage.find(path);
    return node ? std::make_shared<SimFile>(host_, std::move(node), path) : nullptr;
  }
  void make_directory(const fs::path& path) override {
    if (!host_.storage.find(path))
      require(host_.storage.create(*host_.owner, path, true), "create", path);
  }
  void sync_directory(const fs::path& path) override {
    require(host_.storage.sync_directory(*host_.owner, path), "sync", path);
  }
  std::vector<std::string> list(const fs::path& path) override { return host_.storage.list(path); }
  std::optional<std::string_view> network_file_system(const fs::path& /*path*/) override {
    return std::nullopt;
  }
  bool is_read_only(const fs::path& /*path*/) override { return host_.storage.read_only; }
  void remove_now(const fs::path& path) override {
    require(host_.storage.remove(*host_.owner, path), "remove", path);
  }

  void truncate_now(const fs::path& path, FilePosition end) override {
    const Storage::Node node = host_.storage.find(path);
    require(node ? host_.storage.truncate(*host_.owner, *node, raw(end)) : ENOENT, "shorten", path);
  }

  void remove(const fs::path& directory, std::vector<std::string> names, DiskDone done) override {
    host_.later([this, directory, names = std::move(names), done = std::move(done)] {
      Result<> removed;
      try {
        for (const std::string& name : names) remove_now(directory / name);
        if (host_.storage.find(directory)) sync_directory(directory);
      } catch (const Error& error) {
        removed = tl::unexpected{error};
      }
      host_.later([done, removed] { done(removed); });
    });
  }

  void punch_hole(const fs::path& path, FilePosition first, FilePosition end,
                  DiskDone done) override {
    host_.later([this, path, first, end, done = std::move(done)] {
      const Storage::Node node = host_.storage.find(path);
      const int error =
          node ? host_.storage.punch_hole(*host_.owner, *node, raw(first), raw(end)) : 0;
      host_.later([done, result = disk_result(error, "free part of", path)] { done(result); });
    });
  }

 private:
  Host host_;
};

}  // namespace

std::unique_ptr<Disk> make_disk(Scheduler& scheduler, Storage& storage, Owner owner) {
  return std::make_unique<SimDisk>(Host{scheduler, storage, std::move(owner)});
}

}  // namespace runnel::sim
