#pragma once

#include "async/admin.h"
#include "producer/engine/writer_cache.h"

namespace runnel::async {

/// Writes records without blocking. Calls that overlap share their writer and its syncs.
class Producer {
 public:
  Producer(Connection& connection, Admin& admin);

  /// Returns once the records are committed, and makes a missing topic. If one is invalid, none is
  /// written. Records that failed are not tried again, though the outcome may be unknown.
  Async<std::vector<RecordPosition>> produce(const std::string& topic,
                                             std::span<const Record> records);
  /// The same for this very topic. Throws topic_deleted if its name now stands for another.
  Async<std::vector<RecordPosition>> produce(const KnownTopic& topic,
                                             std::span<const Record> records);
  [[nodiscard]] bool has_writer(std::string_view topic) { return cache_->find(topic) != nullptr; }
  Async<> close();

 private:
  using Writer = producer::WriterCache::Writer;

  Async<Writer> writer_of(const std::string& topic);
  Async<Writer> renewed(const Writer& writer);
  Async<std::vector<RecordPosition>> write(Writer writer, std::span<const Record> records);

  Admin& admin_;
  std::shared_ptr<producer::WriterCache> cache_;
};

}  // namespace runnel::async
