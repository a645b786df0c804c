#include <runnel/stream_reader.h>

#include "consumer/reader_session.h"
#include "stream/names.h"

namespace runnel {

using consumer::Feed;
using consumer::Outlet;

class StreamReader::Impl : public consumer::ReaderSession {
 public:
  using ReaderSession::ReaderSession;

  /// has_more_records() has promised a record that read_record() has not handed out yet.
  bool promised = false;
  /// Keeps the last view good when has_more_records() has moved on to another batch.
  Batch viewed;
};

StreamReader::StreamReader(std::string_view broker, const ClientOptions& client,
                           const ReaderOptions& options, const std::vector<std::string>& topics)
    : impl_{std::make_unique<Impl>(broker, client, options, Feed::Mode::read_files)} {
  std::set<std::string_view> patterns;
  for (const std::string& topic : topics) {
    if (!options.subscriber.empty() || has_wildcard(topic)) patterns.insert(topic);
  }
  if (patterns.size() > max_patterns_per_reader) {
    throw make_error(ErrorCode::limit_exceeded,
                     "{} patterns are over the limit of {} for one reader", patterns.size(),
                     max_patterns_per_reader);
  }
  if (!options.subscriber.empty()) impl_->resume_subscriber();
  for (const std::string& topic : topics) impl_->subscribe(topic);
}

StreamReader::StreamReader(StreamReader&& other) noexcept = default;
StreamReader& StreamReader::operator=(StreamReader&& other) noexcept = default;
StreamReader::~StreamReader() = default;

bool StreamReader::has_more_records() { return wait_for_record(Duration::max()); }

bool StreamReader::wait_for_record(std::chrono::nanoseconds timeout) {
  Outlet& outlet = impl_->outlet();
  Outlet::Lease& lease = outlet.lease();
  if (lease.batch.empty() || (!impl_->promised && outlet.feed().wants_attention())) {
    impl_->promised = false;
    if (!outlet.lease_next(deadline_after(timeout))) return false;
  }
  lease.finished_with = lease.batch.first_offset;
  return impl_->promised = true;
}

RecordView StreamReader::read_record() {
  if (!has_more_records()) throw Error{ErrorCode::closed, "the stream has ended"};
  impl_->promised = false;
  Batch& batch = impl_->outlet().lease().batch;
  if (impl_->viewed.memory != batch.memory || impl_->viewed.partition != batch.partition)
    impl_->viewed = batch;
  const RecordView record = batch.view(batch.next, batch.first_offset);
  batch.pop_front();
  return record;
}

Records StreamReader::poll(std::chrono::nanoseconds timeout, std::size_t max_records) {
  return collect({}, timeout, max_records);
}

Records StreamReader::poll(std::string_view topic, std::uint32_t partition,
                           std::chrono::nanoseconds timeout, std::size_t max_records) {
  return collect({topic, partition}, timeout, max_records);
}

Records StreamReader::collect(const consumer::Focus& focus, std::chrono::nanoseconds timeout,
                              std::size_t max_records) {
  if (max_records == 0)
    throw Error{ErrorCode::invalid_argument, "a poll must take at least one record"};
  Outlet& outlet = impl_->outlet();
  impl_->promised = false;
  Records records;
  if (!outlet.lease_next(deadline_after(timeout), focus)) return records;
  // Read-ahead refills while this runs, so the bytes need a bound of their own.
  std::uint64_t bytes = 0;
  do {
    Batch& source = outlet.lease().batch;
    Batch& taken = records.batches_.emplace_back(source);
    const std::size_t room = max_records - records.size_;
    if (source.size() <= room) {
      source.first_offset = source.end_offset;
    } else {
      taken.end_offset = taken.first_offset + room;
      while (source.first_offset < taken.end_offset) source.pop_front();
    }
    records.size_ += taken.size();
    bytes += outlet.lease().entry->notification.extent().num_bytes();
  } while (records.size_ < max_records && bytes < outlet.feed().options().read_ahead_bytes &&
           outlet.lease_another(focus));
  outlet.end_lease();
  return records;
}

bool StreamReader::ended() { return impl_->outlet().ended(); }
bool StreamReader::writer_was_lost() const { return impl_->outlet().writer_was_lost(); }

ConnectionInfo StreamReader::connection() const { return impl_->client().info(); }

int StreamReader::descriptor() {
  Feed& feed = impl_->outlet().feed();
  const auto lock = feed.lock();
  return feed.descriptor();
}

void StreamReader::ack() {
  impl_->outlet().mark_processed();
  impl_->store_positions();
}

void StreamReader::ack(const RecordView& record) {
  impl_->outlet().mark_processed(record.topic, record.partition, record.offset + 1);
  impl_->store_positions();
}

GroupProgress StreamReader::progress() { return impl_->outlet().progress(); }
void StreamReader::rewind() { impl_->outlet().rewind(); }
std::vector<PartitionName> StreamReader::assignment() { return impl_->outlet().assignment(); }

void StreamReader::subscribe(std::string_view topic, std::optional<From> from) {
  impl_->subscribe(topic, from);
}
void StreamReader::unsubscribe(std::string_view topic) { impl_->unsubscribe(std::string{topic}); }

std::vector<std::string> StreamReader::patterns() const { return impl_->patterns(); }

void StreamReader::seek(std::string_view topic, From from, std::optional<std::uint32_t> partition) {
  const wire::LocateT plan = impl_->outlet().plan_seek(topic, partition, from);
  impl_->outlet().seek(topic, plan, impl_->client().request<wire::LocatedT>(plan));
}

void StreamReader::pause(std::string_view topic, std::optional<std::uint32_t> partition) {
  impl_->outlet().set_paused(topic, partition, true);
}

void StreamReader::resume(std::string_view topic, std::optional<std::uint32_t> partition) {
  impl_->outlet().set_paused(topic, partition, false);
}

void StreamReader::close() { impl_->close(); }

}  // namespace runnel
