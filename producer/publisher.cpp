#include "producer/publisher.h"

#include <runnel/producer.h>

#include "stream/base/logging.h"

namespace runnel::producer {

Publisher::Publisher(std::shared_ptr<Client> client, WriterCache::Options options)
    : client_{std::move(client)},
      cache_{std::make_shared<WriterCache>(client_->connection(), std::move(options))} {}

Publisher::~Publisher() {
  close_or_log("a producer", [this] { close(no_timeout); });
  // The cache is destroyed on the I/O thread, whose callbacks may still be using its writers.
  client_->loop().post([cache = std::move(cache_)] {});
}

void Publisher::close(Duration timeout) {
  if (closed_.exchange(true)) return;
  client_->loop().await<void>(
      [cache = cache_](const auto& done) { cache->close([done] { done({}); }); },
      deadline_after(timeout));
}

WriterCache::Writer Publisher::writer_of(std::string_view topic) {
  if (closed_) throw Error{ErrorCode::closed, "the producer is closed"};
  if (WriterCache::Writer writer = cache_->find(topic)) return writer;
  return client_->loop().await<WriterCache::Writer>(
      [&](const auto& done) { cache_->open(std::string{topic}, done); });
}

std::vector<std::future<RecordPosition>> Publisher::write(std::string_view topic,
                                                          std::span<const Record> records,
                                                          bool hurry) {
  WriterCache::Writer writer = writer_of(topic);
  if (WriterCache::lacks_partition(writer, records)) {
    writer = client_->loop().await<WriterCache::Writer>(
        [&](const auto& done) { cache_->renew(writer, done); });
  }
  WriteBuffer& write_buffer = writer->write_buffer();
  // Every record of this writer has a future, so its caller has heard of any failure.
  write_buffer.acknowledge_failure();
  if (records.size() > 1) {
    for (const Record& record : records) write_buffer.check(record);
  }
  std::vector<std::future<RecordPosition>> positions;
  positions.reserve(records.size());
  try {
    for (const Record& record : records)
      positions.push_back(write_buffer.write_tracked(record, hurry && &record == &records.back()));
  } catch (const Error& error) {
    if (positions.empty()) throw;
    throw PartialWrite{error, positions.size(), records.size()};
  }
  return positions;
}

}  // namespace runnel::producer
