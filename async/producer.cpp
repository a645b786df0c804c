#include "async/producer.h"

#include <runnel/producer.h>

#include "stream/base/descriptor.h"

namespace runnel::async {
namespace {

constexpr std::size_t max_writers = 1024;

Async<std::monostate> progress_of(producer::FlushCommitter& writer) {
  const Completion<> progressed;
  writer.after_progress(progressed);
  return progressed.result();
}

}  // namespace

Producer::Producer(Connection& connection, Admin& admin)
    : admin_{admin},
      cache_{std::make_shared<producer::WriterCache>(
          connection,
          producer::WriterCache::Options{std::min(max_writers, open_file_limit() / 8), 60s})} {}

Async<Producer::Writer> Producer::writer_of(const std::string& topic) {
  const Completion<Writer> opened;
  cache_->open(topic, opened);
  return opened.result();
}

Async<Producer::Writer> Producer::renewed(const Writer& writer) {
  const Completion<Writer> opened;
  cache_->renew(writer, opened);
  return opened.result();
}

Async<std::vector<RecordPosition>> Producer::produce(const std::string& topic,
                                                     std::span<const Record> records) {
  const std::uint64_t number = ++calls_;
  // The writer may date from before a deletion, which is no concern of this call.
  for (bool may_retry = true;; may_retry = false) {
    std::optional<Line::Place> place{std::in_place, lines_.find_or_make(topic), number};
    Writer writer = co_await writer_of(topic);
    if (producer::WriterCache::lacks_partition(writer, records)) writer = co_await renewed(writer);
    try {
      co_return co_await write(std::move(writer), records, place);
    } catch (const Error& error) {
      if (!may_retry || error.code() != ErrorCode::topic_deleted) throw;
    }
  }
}

Async<std::vector<RecordPosition>> Producer::produce(const KnownTopic& topic,
                                                     std::span<const Record> records) {
  std::optional<Line::Place> place{std::in_place, lines_.find_or_make(topic.info.name), ++calls_};
  Writer writer = co_await writer_of(topic.info.name);
  while (writer->identity().topic.key != topic.key) {
    const Error deleted = naming_topic({ErrorCode::topic_deleted, ""}, topic.info.name);
    const std::optional<KnownTopic> current = co_await admin_.find_topic(topic.info.name);
    if (!current || current->key != topic.key) throw Error{deleted};
    cache_->drop(writer, deleted);
    writer = co_await writer_of(topic.info.name);
  }
  co_return co_await write(std::move(writer), records, place);
}

Async<std::vector<RecordPosition>> Producer::write(Writer writer, std::span<const Record> records,
                                                   std::optional<Line::Place>& place) {
  producer::WriteBuffer& write_buffer = writer->write_buffer();
  for (const Record& record : records) write_buffer.check(record);
  while (!place->is_first()) co_await place->wait();
  std::vector<std::future<RecordPosition>> taken;
  std::vector<RecordPosition> positions;
  try {
    while (taken.size() < records.size()) {
      auto position = write_buffer.write_tracked(
          records[taken.size()], taken.size() + 1 == records.size(), producer::WhenFull::refuse);
      if (position.valid()) {
        taken.push_back(std::move(position));
      } else {
        co_await progress_of(*writer);
      }
    }
    place.reset();
    for (auto& position : taken) {
      while (position.wait_for(0s) != std::future_status::ready) co_await progress_of(*writer);
      positions.push_back(position.get());
    }
  } catch (const Error& error) {
    cache_->drop(writer, error);
    const bool none_is_stored =
        taken.empty() || (positions.empty() && error.outcome() == Outcome::failed);
    if (none_is_stored || records.size() == 1) throw;
    throw PartialWrite{error, taken.size(), records.size()};
  }
  co_return positions;
}

Async<> Producer::close() {
  const Completion<> closed;
  cache_->close(closed);
  co_await closed.result();
}

}  // namespace runnel::async
