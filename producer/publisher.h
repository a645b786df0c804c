#pragma once

#include "producer/engine/writer_cache.h"
#include "stream/client.h"

namespace runnel::producer {

/// A WriterCache for threads that may block. Its end commits and closes the writers.
class Publisher {
 public:
  Publisher(std::shared_ptr<Client> client, WriterCache::Options options);
  Publisher(const Publisher&) = delete;
  Publisher& operator=(const Publisher&) = delete;
  ~Publisher();

  /// Commits and closes the writers. The destructor does not wait again after a time-out.
  void close(Duration timeout);

  WriterCache& cache() { return *cache_; }
  WriterCache::Writer writer_of(std::string_view topic);
  /// With `hurry`, it starts a commit, where otherwise the flush interval would.
  std::vector<std::future<RecordPosition>> write(std::string_view topic,
                                                 std::span<const Record> records, bool hurry);

 private:
  std::shared_ptr<Client> client_;
  std::shared_ptr<WriterCache> cache_;
  std::atomic<bool> closed_ = false;
};

}  // namespace runnel::producer
