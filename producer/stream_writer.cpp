#include <runnel/stream_writer.h>

#include "producer/pipeline.h"
#include "stream/logging.h"

namespace runnel {

using producer::WhenFull;

Claim::Claim(Claim&& other) noexcept
    : intake_{std::exchange(other.intake_, nullptr)}, value_{std::exchange(other.value_, {})} {}

Claim& Claim::operator=(Claim&& other) noexcept {
  Claim taken{std::move(other)};
  std::swap(intake_, taken.intake_);
  std::swap(value_, taken.value_);
  return *this;
}

Claim::~Claim() {
  if (intake_ != nullptr) intake_->end_claim(false);
}

void Claim::publish() {
  if (intake_ == nullptr) throw Error{ErrorCode::closed, "the claim has ended"};
  value_ = {};
  std::exchange(intake_, nullptr)->end_claim(true);
}

StreamWriter::StreamWriter(std::shared_ptr<Client> client,
                           std::shared_ptr<producer::Pipeline> pipeline)
    : client_{std::move(client)}, pipeline_{std::move(pipeline)} {}

StreamWriter::StreamWriter(StreamWriter&& other) noexcept = default;

StreamWriter& StreamWriter::operator=(StreamWriter&& other) noexcept {
  StreamWriter taken{std::move(other)};
  std::swap(client_, taken.client_);
  std::swap(pipeline_, taken.pipeline_);
  return *this;
}

StreamWriter::~StreamWriter() {
  if (!pipeline_) return;
  // An application that has just seen a failure should not wait for it a second time.
  if (!intake().has_reported_failure()) close_or_log("a writer", [this] { close(); });
  if (!intake().is_closed()) {
    close_or_log("a writer", [this] {
      client_->deregister_soon(pipeline_->registration().farewell(intake().has_uncommitted()));
    });
  }
  // Callbacks on the I/O thread may be using it.
  client_->loop().post([pipeline = std::move(pipeline_)] {});
}

producer::Intake& StreamWriter::intake() const {
  if (!pipeline_) throw Error{ErrorCode::closed, "the writer was moved from"};
  return pipeline_->intake();
}

void StreamWriter::write_record(const Record& record) { intake().write(record, WhenFull::wait); }

bool StreamWriter::try_write_record(const Record& record) {
  return intake().write(record, WhenFull::refuse);
}

std::future<RecordPosition> StreamWriter::write_tracked(const Record& record) {
  return intake().write_tracked(record, false);
}

Claim StreamWriter::claim(std::size_t bytes, const Record& metadata) {
  return {intake(), intake().claim(metadata, bytes, WhenFull::wait).value()};
}

std::optional<Claim> StreamWriter::try_claim(std::size_t bytes, const Record& metadata) {
  const auto value = intake().claim(metadata, bytes, WhenFull::refuse);
  if (!value) return std::nullopt;
  return Claim{intake(), *value};
}

std::shared_future<void> StreamWriter::commit_async() { return intake().commit(); }

void StreamWriter::commit() { std::ignore = commit_for(std::chrono::nanoseconds::max()); }

bool StreamWriter::commit_for(std::chrono::nanoseconds timeout) {
  const std::shared_future<void> done = commit_async();
  if (done.wait_until(deadline_after(timeout)) != std::future_status::ready) return false;
  try {
    done.get();
  } catch (const Error&) {
    intake().acknowledge_failure();
    throw;
  }
  return true;
}

std::uint64_t StreamWriter::committed_records() const { return intake().committed_records(); }

void StreamWriter::close() {
  if (!intake().begin_closing()) return;
  commit();
  client_->loop().await<std::monostate>(
      [this](const auto& done) { pipeline_->finish([done] { done(std::monostate{}); }); });
  try {
    client_->request(pipeline_->registration().farewell());
  } catch (const Error& error) {
    intake().fail(error, false);
    intake().acknowledge_failure();
    throw;
  }
  intake().finish_closing();
}

const TopicInfo& StreamWriter::topic() const { return pipeline_->registration().topic.info; }

}  // namespace runnel
