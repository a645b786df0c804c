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
  /// Like that, but the records and `tags` all go into one commit, which other calls may share. The
  /// broker stores each tag with the offset of the record that it names.
  ///
  /// If a checked tag refuses the commit, the calls in it fail with `conflict` and Outcome::failed.
  /// All of those have checked tags, though not all need be at fault. Other calls go on.
  Async<std::vector<RecordPosition>> produce_together(const KnownTopic& topic,
                                                      std::span<const Record> records,
                                                      std::vector<producer::RecordTag> tags);

  using Writer = producer::WriterCache::Writer;
  /// The writer that all calls for this very topic share. Throws topic_deleted if that has gone.
  Async<Writer> writer_of(const KnownTopic& topic);
  /// Null if no writer is open for the topic of this name.
  [[nodiscard]] Writer find_writer(std::string_view topic) { return cache_->find(topic); }
  [[nodiscard]] bool has_writer(std::string_view topic) { return find_writer(topic) != nullptr; }
  Async<> close();

 private:
  /// Some of a call's records, which go into one commit.
  struct Bundle {
    std::span<const Record> records;
    std::size_t bytes = 0;
    std::vector<producer::RecordTag> tags{};
  };

  /// Checks the records, and divides them into bundles that end once they have `bytes`.
  static std::vector<Bundle> divide(const Writer& writer, std::span<const Record> records,
                                    std::size_t bytes);
  Async<Writer> writer_of(const std::string& topic);
  Async<Writer> renewed(const Writer& writer);
  /// Waits for the call's turn, and gives up `place` once the writer has all the bundles.
  static Async<std::vector<RecordPosition>> write(Writer writer, std::vector<Bundle> bundles,
                                                  std::optional<Line::Place>& place);

  Admin& admin_;
  /// By topic, the calls whose records are not yet in the writer's buffer.
  SharedByKey<std::string, Line> lines_;
  std::uint64_t calls_ = 0;
  std::shared_ptr<producer::WriterCache> cache_;
};

/// Returns once the writer can take a bundle. Throws if the writer fails first.
Async<> room_for_bundle(producer::FlushCommitter& writer);

}  // namespace runnel::async
