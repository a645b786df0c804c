#include <runnel/stream_reader.h>

#include "consumer/reader_session.h"
#include "stream/base/names.h"

namespace runnel {

using consumer::Fetcher;
using consumer::RecordCursor;

class StreamReader::Impl : public consumer::ReaderSession {
 public:
  using ReaderSession::ReaderSession;

  void mark_processed(const RecordView* last) {
    last == nullptr ? cursor().mark_processed()
                    : cursor().mark_processed(last->topic, last->partition, last->offset + 1);
  }

  /// has_more_records() has promised a record that read_record() has not handed out yet.
  bool promised = false;
  /// Keeps the last view good when has_more_records() has moved on to another batch.
  Batch viewed;
};

StreamReader::StreamReader(std::string_view broker, const ClientOptions& client,
                           const ReaderOptions& options, const std::vector<std::string>& topics)
    : impl_{std::make_unique<Impl>(broker, client, options, Fetcher::Mode::read_files)} {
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
  RecordCursor& cursor = impl_->cursor();
  RecordCursor::Loan& loan = cursor.loan();
  if (loan.batch.empty() || (!impl_->promised && cursor.fetcher().wakeup().is_interrupted())) {
    impl_->promised = false;
    if (!cursor.borrow_next(deadline_after(timeout))) return false;
  }
  loan.finished_with = loan.batch.first_offset;
  return impl_->promised = true;
}

RecordView StreamReader::read_record() {
  if (!has_more_records()) throw Error{ErrorCode::closed, "the stream has ended"};
  impl_->promised = false;
  Batch& batch = impl_->cursor().loan().batch;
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

Records StreamReader::collect(const consumer::PartitionFilter& filter,
                              std::chrono::nanoseconds timeout, std::size_t max_records) {
  if (max_records == 0)
    throw Error{ErrorCode::invalid_argument, "a poll must take at least one record"};
  RecordCursor& cursor = impl_->cursor();
  impl_->promised = false;
  Records records;
  if (!cursor.borrow_next(deadline_after(timeout), filter)) return records;
  // Read-ahead refills while this runs, so the bytes need a bound of their own.
  std::uint64_t bytes = 0;
  do {
    Batch& source = cursor.loan().batch;
    Batch& taken = records.batches_.emplace_back(source);
    const std::size_t room = max_records - records.size_;
    if (source.size() <= room && source.end_offset == cursor.loan().pending->batch.end_offset) {
      source.first_offset = source.end_offset;
      source.offsets = {};
    } else {
      for (std::size_t count = 0; count < room && !source.empty(); ++count) source.pop_front();
      taken.end_offset = source.first_offset;
    }
    records.size_ += taken.size();
    bytes += memory_of(cursor.loan().pending->notification);
  } while (records.size_ < max_records && bytes < cursor.fetcher().options().read_ahead_bytes &&
           cursor.borrow_another(filter));
  cursor.end_loan();
  return records;
}

bool StreamReader::ended() { return impl_->cursor().ended(); }
bool StreamReader::has_caught_up() { return impl_->cursor().has_caught_up(); }
bool StreamReader::writer_was_lost() const { return impl_->cursor().writer_was_lost(); }

ConnectionInfo StreamReader::connection() const { return impl_->client().info(); }

int StreamReader::descriptor() {
  Fetcher& fetcher = impl_->cursor().fetcher();
  const auto lock = fetcher.lock();
  return fetcher.wakeup().descriptor();
}

void StreamReader::ack(std::chrono::nanoseconds timeout) {
  impl_->mark_processed(nullptr);
  impl_->store_positions(timeout);
}

void StreamReader::ack(const RecordView& record, std::chrono::nanoseconds timeout) {
  impl_->mark_processed(&record);
  impl_->store_positions(timeout);
}

void StreamReader::ack_async(const RecordView* record, OnDone done) {
  impl_->mark_processed(record);
  impl_->client().loop().post([&fetcher = impl_->cursor().fetcher(), done = std::move(done)] {
    fetcher.store_positions(
        [done](const Result<>& stored) { done(stored ? nullptr : &stored.error()); });
  });
}

GroupProgress StreamReader::progress() { return impl_->cursor().progress(); }
void StreamReader::rewind() { impl_->cursor().rewind(); }
std::vector<PartitionName> StreamReader::assignment() { return impl_->cursor().assignment(); }

void StreamReader::subscribe(std::string_view topic, std::optional<From> from) {
  impl_->subscribe(topic, from);
}
void StreamReader::unsubscribe(std::string_view topic) { impl_->unsubscribe(std::string{topic}); }

std::vector<std::string> StreamReader::patterns() const { return impl_->patterns(); }

void StreamReader::seek(std::string_view topic, From from, std::optional<std::uint32_t> partition) {
  const wire::LocateT plan = impl_->cursor().plan_seek(topic, partition, from);
  impl_->cursor().seek(topic, plan, impl_->client().request<wire::LocatedT>(plan));
}

void StreamReader::pause(std::string_view topic, std::optional<std::uint32_t> partition) {
  impl_->cursor().set_paused(topic, partition, true);
}

void StreamReader::resume(std::string_view topic, std::optional<std::uint32_t> partition) {
  impl_->cursor().set_paused(topic, partition, false);
}

void StreamReader::close(std::chrono::nanoseconds timeout) { impl_->close(timeout); }

}  // namespace runnel
