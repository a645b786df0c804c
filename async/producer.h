#pragma once

#include "async/admin.h"
#include "async/line.h"
#include "async/shared_by_key.h"
#include "producer/engine/writer_cache.h"

namespace runnel::async {

/// Writes records without blocking. Calls that overlap share their writer and its syncs, and
/// those for one topic are stored in the order of their starts.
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
  /// It waits for its turn, and gives up `place` once the writer has the records.
  Async<std::vector<RecordPosition>> write(Writer writer, std::span<const Record> records,
                                           std::optional<Line::Place>& place);

  Admin& admin_;
  /// By topic, the calls whose records are not yet in the writer's buffer.
  SharedByKey<std::string, Line> lines_;
  std::uint64_t calls_ = 0;
  std::shared_ptr<producer::WriterCache> cache_;
};

}  // namespace runnel::async
