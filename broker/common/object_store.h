#pragma once

#include <map>

#include "stream/io/event_loop.h"

namespace runnel::broker {

/// The seam for S3. Any thread may make its calls, which block, and retry what is worth it. They
/// throw cold_store_unavailable, and a change that has failed may still take effect.
class ObjectStore {
 public:
  virtual ~ObjectStore() = default;

  /// Each lane has threads of its own, so that none waits for another.
  enum class Lane : std::uint8_t { reading, uploading, chores };
  virtual void run(Lane lane, Task work) = 0;
  /// For a broker that stops. It returns when `work` has ended, and makes all calls fail if that
  /// takes more than a moment.
  virtual void run_last(Task work) = 0;

  /// Fills `bytes`, and returns a lower count only where the object ends. Throws `damaged` if there
  /// is no such object.
  virtual std::size_t get(const std::string& key, std::uint64_t first, std::span<char> bytes) = 0;
  virtual void put(const std::string& key, std::string_view bytes) = 0;
  /// Succeeds if the object is missing.
  virtual void remove(const std::string& key) = 0;
  /// The sizes of the objects whose keys start with `prefix`, by key.
  virtual std::map<std::string, std::uint64_t> list(const std::string& prefix) = 0;

  /// Returns the id of an upload in parts.
  virtual std::string begin_upload(const std::string& key) = 0;
  /// Parts are numbered from 1. Returns the part's tag.
  virtual std::string put_part(const std::string& key, const std::string& upload,
                               std::size_t number, std::string_view bytes) = 0;
  /// Only reading the object shows for certain that this has worked.
  virtual void complete_upload(const std::string& key, const std::string& upload,
                               std::span<const std::string> tags) = 0;
  /// Ends all unfinished uploads to that key.
  virtual void abort_uploads(const std::string& key) = 0;
};

}  // namespace runnel::broker
