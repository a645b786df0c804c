#include <runnel/stream_writer.h>

#include "producer/engine/flush_committer.h"
#include "stream/base/logging.h"
#include "stream/client.h"

namespace runnel {

using producer::WhenFull;

namespace {

std::size_t write_counting(producer::WriteBuffer& buffer, std::span<const Record> records,
                           WhenFull when_full) {
  std::span<const Record> left = records;
  try {
    buffer.write_many(left, when_full);
  } catch (const Error& error) {
    if (left.size() == records.size()) throw;
    throw PartialWrite{error, records.size() - left.size(), records.size()};
  }
  return records.size() - left.size();
}

void report_when_settled(producer::FlushCommitter& committer,
                         const std::shared_future<void>& commit, const OnDone& done) {
  if (commit.wait_for(0s) != std::future_status::ready)
    return committer.after_progress(
        [&committer, commit, done] { report_when_settled(committer, commit, done); });
  try {
    commit.get();
  } catch (const Error& error) {
    committer.write_buffer().acknowledge_failure();
    return done(&error);
  }
  done(nullptr);
}

}  // namespace

PartialWrite::PartialWrite(const Error& cause, std::size_t taken, std::size_t given)
    : Error{cause.code(),
            fmt::format("{} (the first {} of the {} records were taken)", cause.what(), taken,
                        given),
            Outcome::unknown},
      cause_{cause},
      taken_{taken} {}

Claim::Claim(Claim&& other) noexcept
    : write_buffer_{std::exchange(other.write_buffer_, nullptr)},
      value_{std::exchange(other.value_, {})} {}

Claim& Claim::operator=(Claim&& other) noexcept {
  Claim taken{std::move(other)};
  std::swap(write_buffer_, taken.write_buffer_);
  std::swap(value_, taken.value_);
  return *this;
}

Claim::~Claim() {
  if (write_buffer_ != nullptr) write_buffer_->end_claim(false);
}

void Claim::publish() {
  if (write_buffer_ == nullptr) throw Error{ErrorCode::closed, "the claim has ended"};
  value_ = {};
  std::exchange(write_buffer_, nullptr)->end_claim(true);
}

StreamWriter::StreamWriter(std::shared_ptr<Client> client,
                           std::shared_ptr<producer::FlushCommitter> committer)
    : client_{std::move(client)}, committer_{std::move(committer)} {}

StreamWriter::StreamWriter(StreamWriter&& other) noexcept = default;

StreamWriter& StreamWriter::operator=(StreamWriter&& other) noexcept {
  StreamWriter taken{std::move(other)};
  std::swap(client_, taken.client_);
  std::swap(committer_, taken.committer_);
  return *this;
}

StreamWriter::~StreamWriter() {
  if (!committer_) return;
  // An application that has just seen a failure should not wait for it a second time.
  if (!write_buffer().has_reported_failure()) close_or_log("a writer", [this] { close(); });
  if (!write_buffer().is_closed()) {
    close_or_log("a writer", [this] {
      client_->deregister_soon(committer_->identity().farewell(write_buffer().has_uncommitted()));
    });
  }
  // The committer is destroyed on the I/O thread, whose callbacks may still be using it.
  client_->loop().post([committer = std::move(committer_)] {});
}

producer::WriteBuffer& StreamWriter::write_buffer() const {
  if (!committer_) throw Error{ErrorCode::closed, "the writer was moved from"};
  return committer_->write_buffer();
}

void StreamWriter::write_record(const Record& record) {
  write_buffer().write(record, WhenFull::wait);
}

bool StreamWriter::try_write_record(const Record& record) {
  return write_buffer().write(record, WhenFull::refuse);
}

void StreamWriter::write_records(std::span<const Record> records) {
  write_counting(write_buffer(), records, WhenFull::wait);
}

std::size_t StreamWriter::try_write_records(std::span<const Record> records) {
  return write_counting(write_buffer(), records, WhenFull::refuse);
}

void StreamWriter::check(const Record& record) const { write_buffer().check(record); }

std::future<RecordPosition> StreamWriter::write_tracked(const Record& record) {
  return write_buffer().write_tracked(record, false);
}

Claim StreamWriter::claim(std::size_t bytes, const Record& metadata) {
  return {write_buffer(), write_buffer().claim(metadata, bytes, WhenFull::wait).value()};
}

std::optional<Claim> StreamWriter::try_claim(std::size_t bytes, const Record& metadata) {
  const auto value = write_buffer().claim(metadata, bytes, WhenFull::refuse);
  if (!value) return std::nullopt;
  return Claim{write_buffer(), *value};
}

std::shared_future<void> StreamWriter::commit_async() {
  return write_buffer().commit(Lending::briefly);
}

void StreamWriter::commit_async(OnDone done) {
  client_->loop().post([committer = committer_, commit = commit_async(), done = std::move(done)] {
    report_when_settled(*committer, commit, done);
  });
}

void StreamWriter::commit() { std::ignore = commit_for(std::chrono::nanoseconds::max()); }

bool StreamWriter::commit_for(std::chrono::nanoseconds timeout) {
  // A thread cannot be called back from a sync, so one with a time-out must not make the sync
  // itself.
  const std::shared_future<void> done = write_buffer().commit(
      timeout == std::chrono::nanoseconds::max() ? Lending::for_one_sync : Lending::briefly);
  if (done.wait_until(deadline_after(timeout)) != std::future_status::ready) return false;
  try {
    done.get();
  } catch (const Error&) {
    write_buffer().acknowledge_failure();
    throw;
  }
  return true;
}

std::uint64_t StreamWriter::committed_records() const { return write_buffer().committed_records(); }

void StreamWriter::close(std::chrono::nanoseconds timeout) {
  if (!write_buffer().begin_closing()) return;
  const Instant deadline = deadline_after(timeout);
  const bool is_committed = commit_for(timeout);
  try {
    if (!is_committed) throw past_the_deadline();
    client_->loop().await<void>(
        [committer = committer_](const auto& done) { committer->finish([done] { done({}); }); },
        deadline);
    client_->request(committer_->identity().farewell(), deadline);
  } catch (const Error& error) {
    write_buffer().fail(error, false);
    write_buffer().acknowledge_failure();
    throw;
  }
  write_buffer().finish_closing();
}

const TopicInfo& StreamWriter::topic() const { return committer_->identity().topic.info; }

}  // namespace runnel
