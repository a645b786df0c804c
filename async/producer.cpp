#include "async/producer.h"

#include <runnel/producer.h>

#include "stream/base/descriptor.h"

namespace runnel::async {
namespace {

producer::WriterCache::Options cache_options(const IoThresholds& thresholds) {
  return {std::min(thresholds.cached_writers, open_file_limit() / 8), thresholds.idle_writer_time};
}

/// What has become of one call's bundles. Their results come in order.
struct Tally {
  std::vector<RecordPosition> positions;
  std::optional<Error> failure;
  std::size_t unsettled = 0;
  WaitList settled;

  void add(Result<producer::FlushCommitter::BundlePositions>& stored, std::size_t records) {
    if (!failure) failure = error_of(stored);
    for (std::size_t index = 0; !failure && index < records; ++index)
      positions.push_back(stored.value()[index]);
    if (--unsettled == 0) settled.notify_all();
  }
};

}  // namespace

Async<> room_for_bundle(producer::FlushCommitter& writer) {
  while (!writer.write_buffer().has_room_for_bundle()) {
    const Completion<> progressed;
    writer.after_progress(progressed);
    co_await progressed.result();
  }
}

Producer::Producer(Connection& connection, Admin& admin)
    : admin_{admin},
      cache_{std::make_shared<producer::WriterCache>(
          connection, cache_options(connection.loop().thresholds))} {}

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

Async<Producer::Writer> Producer::writer_of(const KnownTopic& topic) {
  while (true) {
    const Completion<Writer> opened;
    cache_->open(topic, opened);
    Writer writer = co_await opened.result();
    if (writer->identity().topic.key == topic.key) co_return writer;
    // Either the caller's topic or the writer's has been deleted, and another has its name.
    const Error deleted = naming_topic({ErrorCode::topic_deleted, ""}, topic.info.name);
    const std::optional<KnownTopic> current = co_await admin_.find_topic(topic.info.name);
    if (!current || current->key != topic.key) throw Error{deleted};
    cache_->drop(writer, deleted);
  }
}

Async<std::vector<RecordPosition>> Producer::produce(const std::string& topic,
                                                     std::span<const Record> records) {
  const std::uint64_t number = ++calls_;
  // The writer may be for a topic of this name that has been deleted. The call then makes a new
  // one.
  for (bool may_retry = true;; may_retry = false) {
    std::optional<Line::Place> place{std::in_place, lines_.find_or_make(topic), number};
    try {
      Writer writer = co_await writer_of(topic);
      if (producer::WriterCache::lacks_partition(writer, records))
        writer = co_await renewed(writer);
      std::vector<Bundle> bundles = divide(writer, records, writer->write_buffer().flush_bytes());
      co_return co_await write(std::move(writer), std::move(bundles), place);
    } catch (const Error& error) {
      if (!may_retry || error.code() != ErrorCode::topic_deleted) throw;
    }
  }
}

Async<std::vector<RecordPosition>> Producer::produce(const KnownTopic& topic,
                                                     std::span<const Record> records) {
  std::optional<Line::Place> place{std::in_place, lines_.find_or_make(topic.info.name), ++calls_};
  Writer writer = co_await writer_of(topic);
  std::vector<Bundle> bundles = divide(writer, records, writer->write_buffer().flush_bytes());
  co_return co_await write(std::move(writer), std::move(bundles), place);
}

Async<std::vector<RecordPosition>> Producer::produce_together(
    const KnownTopic& topic, std::span<const Record> records,
    std::vector<producer::RecordTag> tags) {
  for (const producer::RecordTag& tag : tags) {
    if (tag.record >= records.size())
      throw Error{ErrorCode::invalid_argument, "a tag must name a record of its call"};
  }
  std::optional<Line::Place> place{std::in_place, lines_.find_or_make(topic.info.name), ++calls_};
  Writer writer = co_await writer_of(topic);
  std::vector<Bundle> bundles = divide(writer, records, SIZE_MAX);
  if (!bundles.empty()) bundles[0].tags = std::move(tags);
  co_return co_await write(std::move(writer), std::move(bundles), place);
}

std::vector<Producer::Bundle> Producer::divide(const Writer& writer,
                                               std::span<const Record> records, std::size_t bytes) {
  std::vector<Bundle> bundles;
  while (!records.empty()) {
    Bundle& bundle = bundles.emplace_back();
    std::size_t count = 0;
    while (count < records.size() && bundle.bytes < bytes)
      bundle.bytes += writer->write_buffer().check(records[count++]);
    bundle.records = records.first(count);
    records = records.subspan(count);
  }
  return bundles;
}

Async<std::vector<RecordPosition>> Producer::write(Writer writer, std::vector<Bundle> bundles,
                                                   std::optional<Line::Place>& place) {
  while (!place->is_first()) co_await place->wait();
  const auto tally = std::make_shared<Tally>();
  std::size_t given = 0;
  for (const Bundle& bundle : bundles) given += bundle.records.size();
  tally->positions.reserve(given);
  std::size_t taken = 0;
  std::optional<Error> refusal;
  try {
    for (Bundle& bundle : bundles) {
      if (!writer->write_buffer().has_room_for_bundle()) co_await room_for_bundle(*writer);
      const std::span<const Record> records = bundle.records;
      writer->write_bundle(
          [records](const auto& take) { std::ranges::for_each(records, take); }, bundle.bytes,
          std::move(bundle.tags),
          [tally, count = records.size()](auto stored) { tally->add(stored, count); });
      ++tally->unsettled;
      taken += records.size();
    }
  } catch (const Error& error) {
    refusal = error;
  }
  place.reset();
  while (tally->unsettled > 0) co_await tally->settled.wait();
  const std::optional<Error>& failure = tally->failure ? tally->failure : refusal;
  if (!failure) co_return std::move(tally->positions);
  const bool none_is_stored = tally->positions.empty() && failure->outcome() == Outcome::failed;
  if (none_is_stored || given == 1) throw Error{*failure};
  throw PartialWrite{*failure, taken, given};
}

Async<> Producer::close() {
  const Completion<> closed;
  cache_->close(closed);
  co_await closed.result();
}

}  // namespace runnel::async
