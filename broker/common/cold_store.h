#pragma once

#include <runnel/units.h>

#include <atomic>
#include <map>
#include <mutex>
#include <set>

#include "broker/common/object_store.h"

namespace runnel::broker {

/// A copy of a segment's committed bytes.
struct ColdObject {
  /// The id is random, so no two uploads ever have one key, whichever stores they come from.
  std::uint64_t id = 0;
  Uuid topic;
  SegmentId segment{};
  std::uint64_t size = 0;

  /// Reads the segment and the id from a name() or from a file with the last part of a key().
  static std::optional<ColdObject> named(std::string_view name);
  static std::optional<ColdObject> in_file(const std::filesystem::path& path) {
    return named(path.stem().native());
  }

  [[nodiscard]] std::string name() const;
  [[nodiscard]] std::string key() const;
};

/// The verified objects. The broker's thread fills it in, and any thread may ask.
class ColdIndex {
 public:
  void add(const ColdObject& object);
  void remove(const ColdObject& object);
  void clear();

  [[nodiscard]] std::optional<ColdObject> find(SegmentId segment) const;
  /// The object of the topic's next cold segment.
  [[nodiscard]] std::optional<ColdObject> after(const ColdObject& object) const;
  [[nodiscard]] std::size_t size() const;

 private:
  mutable std::mutex mutex_;
  std::map<SegmentId, ColdObject> objects_;
  std::set<std::pair<Uuid, SegmentId>> by_topic_;
};

/// What the broker's threads share of its cold store.
class ColdStore {
 public:
  struct Settings {
    /// s3://BUCKET/PREFIX
    std::string location;
    /// A number that a copy of the data directory does not share. A broker deletes only the objects
    /// that have its number.
    std::uint64_t owner = 0;
    /// Whether this store takes over all objects that its catalog names, which are at `location`.
    bool adopts = false;
    std::uint64_t cache_bytes = 256_MiB;
  };
  struct FailedRead {
    std::string key;
    Error error;
  };

  ColdStore(std::shared_ptr<ObjectStore> store, Settings given)
      : objects{std::move(store)}, settings{std::move(given)} {}

  /// Runs `work`, which may throw, and then `done` on the loop.
  void offload(EventLoop& loop, ObjectStore::Lane lane, Task work, DiskDone done) const;
  /// As ObjectStore::get(), and counted.
  std::size_t fetch(const ColdObject& object, FilePosition position, std::span<char> bytes);

  /// The latest fetch that has failed. It is kept until a probe finds that object readable again.
  [[nodiscard]] std::optional<FailedRead> failed_read() const;
  void forget_failed_read();
  /// Whether a fetch takes seconds, or has just done so.
  [[nodiscard]] bool is_slow() const;
  [[nodiscard]] Error slowness() const;

  const std::shared_ptr<ObjectStore> objects;
  const Settings settings;
  ColdIndex index;
  /// Whether `settings.adopts` has been carried out. It is for the broker's thread.
  bool has_adopted = false;
  std::atomic<std::uint64_t> fetches = 0;
  std::atomic<std::uint64_t> fetched_bytes = 0;
  std::atomic<std::uint64_t> uploaded_bytes = 0;
  std::atomic<std::uint64_t> cached_bytes = 0;

 private:
  mutable std::mutex mutex_;
  std::optional<FailedRead> failed_read_;
  std::multiset<Instant> running_since_;
  Instant slow_until_;
};

}  // namespace runnel::broker
