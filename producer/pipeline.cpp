#include "producer/pipeline.h"

#include "stream/invariant.h"
#include "stream/rare_path.h"

namespace runnel::producer {
namespace {

bool is_fatal(ErrorCode code) {
  return code == ErrorCode::topic_deleted || code == ErrorCode::closed ||
         code == ErrorCode::bad_notification || code == ErrorCode::internal;
}

}  // namespace

void check_options(const WriterOptions& options) {
  const auto require = [](bool holds, std::string_view rule) {
    if (!holds) throw Error{ErrorCode::invalid_argument, std::string{rule}};
  };
  require(options.flush_bytes >= 1 && options.flush_bytes <= 64_MiB,
          "the flush size must be from 1 byte to 64 MiB");
  require(options.flush_interval >= 0ms && options.flush_interval <= 24h,
          "the flush interval must be from 0 to 24 hours");
  require(options.segment_bytes.value_or(4_KiB) >= 4_KiB,
          "the segment size must be at least 4 KiB");
  require(options.buffer_bytes >= 1, "the buffer size must be at least 1 byte");
  require(options.partitioner != nullptr, "the partitioner is empty");
}

Pipeline::Pipeline(Connection& connection, Registration registration, const WriterOptions& options)
    : connection_{connection},
      registration_{std::move(registration)},
      on_commit_{options.on_commit} {}

std::shared_ptr<Pipeline> Pipeline::start(EventLoop& loop, Connection& connection,
                                          Registration registration, const WriterOptions& options) {
  std::shared_ptr<Pipeline> pipeline{new Pipeline{connection, std::move(registration), options}};
  const std::weak_ptr weak = pipeline->self_ = pipeline;
  const Task advance = [weak] {
    if (const auto self = weak.lock()) self->advance();
  };
  const Task interval_passed = [weak] {
    if (const auto self = weak.lock()) self->intake().interval_passed();
  };
  pipeline->intake_ = std::make_unique<Intake>(
      loop, pipeline->registration_.topic.info, options,
      Intake::Wakers{
          [&loop, advance] { loop.post(advance); },
          [&loop, interval_passed](Duration delay) { loop.after(delay, interval_passed); }});
  const auto append_failed = [weak](const Error& error) {
    const auto self = weak.lock();
    // Flushes that were stored before it may have been committed.
    if (self)
      self->fail(self->appender_->stored() > 0 ? with_outcome(error, Outcome::unknown) : error);
  };
  pipeline->appender_ =
      std::make_shared<Appender>(connection, pipeline->registration_, options.segment_bytes,
                                 Appender::Events{advance, append_failed});
  connection.observe(pipeline);
  return pipeline;
}

// A Sealed may have been missed, and an open descriptor would keep a deleted file on the disk.
void Pipeline::on_connected() { appender_->retire(std::nullopt); }

void Pipeline::on_push(wire::Message& message) {
  if (const auto* sealed = message.AsSealed()) appender_->retire(SegmentId{sealed->segment});
}

void Pipeline::advance() {
  if (intake_->stalled()) return;
  appender_->advance();
  notify_stored();
  for (const auto& flush : intake_->take(appender_->stored() == appender_->size())) {
    if (appender_->size() >= wire::max_unanswered_flushes)
      return fail(broken_invariant("a writer has at most 32 flushes unanswered"));
    flush->pack(intake_->pool(), registration_.topic.partitions());
    appender_->add(flush);
    appender_->advance();
  }
}

void Pipeline::notify_stored() {
  while (notified_.size() < appender_->stored()) {
    wire::NotifyT notify;
    appender_->describe(notified_.size(), notify);
    const auto answered = [weak = self_, epoch = epoch_](Result<wire::CommittedT> answer) {
      const auto self = weak.lock();
      if (self && self->epoch_ == epoch) self->on_answer(answer);
    };
    notified_.push_back(connection_.call<wire::CommittedT>(std::move(notify), answered));
  }
}

void Pipeline::on_answer(Result<wire::CommittedT>& answer) {
  if (const Error* error = answer.error()) {
    ++epoch_;
    // Resent after a reconnect, one of these could be next in sequence by then, and be committed at
    // a place that this writer has left.
    for (const Connection::RequestId request : std::exchange(notified_, {}))
      connection_.withdraw(request);
    // Any other failure may hide a commit, so those flushes are announced again where they are.
    if (error->code() != ErrorCode::segment_sealed) return fail(*error);
    rare_path<"writer: its flushes are written again">();
    appender_->rewrite_all();
    return advance();
  }
  notified_.pop_front();
  const std::shared_ptr<Flush> flush = appender_->pop();
  if (answer.value().first_offsets.size() != flush->extents().size())
    return fail(broken_invariant("a commit's answer has an offset for each batch"));
  reported_ += flush->records();
  // First, so that it has run by the time commit() returns.
  if (on_commit_) on_commit_(reported_);
  intake_->committed(*flush, answer.value().first_offsets);
}

void Pipeline::fail(const Error& error) {
  intake_->fail(naming_topic(error, registration_.topic.info.name), is_fatal(error.code()));
}

}  // namespace runnel::producer
