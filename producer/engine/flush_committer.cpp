#include "producer/engine/flush_committer.h"

#include "stream/base/invariant.h"
#include "stream/base/rare_path.h"

namespace runnel::producer {
namespace {

bool is_fatal(ErrorCode code) {
  return code == ErrorCode::topic_deleted || code == ErrorCode::closed ||
         code == ErrorCode::bad_notification || code == ErrorCode::internal ||
         code == ErrorCode::fenced;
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

FlushCommitter::FlushCommitter(Connection& connection, WriterIdentity identity,
                               const WriterOptions& options)
    : connection_{connection}, identity_{std::move(identity)}, on_commit_{options.on_commit} {}

std::shared_ptr<FlushCommitter> FlushCommitter::start(EventLoop& loop, Connection& connection,
                                                      WriterIdentity identity,
                                                      const WriterOptions& options,
                                                      std::shared_ptr<BufferPool> pool) {
  std::shared_ptr<FlushCommitter> committer{
      new FlushCommitter{connection, std::move(identity), options}};
  const std::weak_ptr weak = committer->self_ = committer;
  const Task advance = [weak] {
    if (const auto self = weak.lock()) self->advance();
  };
  const Task interval_passed = [weak] {
    if (const auto self = weak.lock()) self->write_buffer().interval_passed();
  };
  // on_commit is promised the I/O thread.
  std::function<void(Lending)> lend;
  if (!options.on_commit) lend = [&loop, advance](Lending how) { loop.lend_thread(advance, how); };
  committer->write_buffer_ = std::make_unique<WriteBuffer>(
      loop, committer->identity_.topic.info, options,
      WriteBuffer::Wakers{
          [&loop, advance] { loop.post(advance); }, lend,
          [&loop, interval_passed](Duration delay) { loop.after(delay, interval_passed); }},
      pool ? std::move(pool) : std::make_shared<BufferPool>(options.buffer_bytes));
  const auto append_failed = [weak](const Error& error) {
    const auto self = weak.lock();
    if (!self) return;
    // Flushes that were stored before it may have been committed. Under a lease, so may any.
    const bool in_doubt = self->appender_->stored() > 0 || self->lease_;
    self->fail(in_doubt ? with_outcome(error, Outcome::unknown) : error);
  };
  committer->appender_ =
      std::make_shared<Appender>(connection, committer->identity_, options.segment_bytes,
                                 Appender::Events{advance, append_failed});
  if (options.excludes_others())
    committer->lease_ = std::make_shared<TopicLease>(connection, committer->identity_);
  connection.observe(committer);
  committer->refresh();
  return committer;
}

void FlushCommitter::finish(const Task& done) {
  if (leased_ > 0 && !write_buffer_->stalled()) {
    return after_progress([&loop = connection_.loop(), weak = self_, done] {
      loop.post([weak, done] {
        if (const auto self = weak.lock()) self->finish(done);
      });
    });
  }
  appender_->write_closing_mark(done);
}

void FlushCommitter::on_connected() {
  // A Sealed may have been missed, and an open descriptor would keep a deleted file on the disk.
  appender_->retire(std::nullopt);
  refresh();
}

void FlushCommitter::refresh() {
  refresh_topic(connection_, identity_.topic, [weak = self_](const KnownTopic& topic) {
    if (const auto self = weak.lock()) self->follow(topic.info);
  });
}

void FlushCommitter::follow(const TopicInfo& topic) {
  write_buffer_->follow(topic);
  appender_->set_compression(topic.compression);
}

void FlushCommitter::on_push(wire::Message& message) {
  if (const auto topic = alteration_in(message); topic && topic->key == identity_.topic.key)
    follow(topic->info);
  if (const auto* sealed = message.AsSealed()) appender_->retire(SegmentId{sealed->segment});
  // With flushes under way, their answers tell which of them came in time.
  const auto* const fenced = message.AsFenced();
  if (fenced != nullptr && WriterId{fenced->writer} == identity_.writer && appender_->size() == 0)
    fail(fenced_from(identity_.topic.info.name));
}

void FlushCommitter::advance() {
  if (write_buffer_->stalled()) return;
  appender_->advance();
  commit_under_lease();
  notify_stored();
  for (const auto& flush :
       write_buffer_->take(appender_->stored() == appender_->size(), appender_->rooms_to_fill())) {
    if (appender_->size() >= wire::max_unanswered_flushes)
      return fail(broken_invariant("a writer has at most 32 flushes unanswered"));
    flush->pack(write_buffer_->pool());
    appender_->add(flush);
    appender_->advance();
  }
}

void FlushCommitter::commit_under_lease() {
  for (; lease_ && leased_ < appender_->stored(); ++leased_) {
    const auto [flush, segment, sequence] = appender_->stored_at(leased_);
    const auto first_offsets = lease_->commit(flush, segment, sequence);
    if (!first_offsets) return;
    report_commit(flush, *first_offsets);
  }
}

void FlushCommitter::notify_stored() {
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

void FlushCommitter::on_answer(Result<wire::CommittedT>& answer) {
  if (const Error* error = answer.error()) {
    ++epoch_;
    // Resent after a reconnect, one of these could be next in sequence by then, and be committed at
    // a place that this writer has left.
    for (const Connection::RequestId request : std::exchange(notified_, {}))
      connection_.withdraw(request);
    const bool in_doubt = doubt_.remains_after(*error);
    // Any other failure may hide a commit, so those flushes are announced again where they are.
    if (error->code() != ErrorCode::segment_sealed)
      return fail(in_doubt ? with_outcome(*error, Outcome::unknown) : *error);
    rare_path<"writer: its flushes are written again">();
    appender_->rewrite_all();
    return advance();
  }
  notified_.pop_front();
  if (notified_.empty()) doubt_.clear();
  const std::shared_ptr<Flush> flush = appender_->pop();
  if (answer.value().first_offsets.size() != flush->extents().size())
    return fail(broken_invariant("a commit's answer has an offset for each batch"));
  if (lease_) lease_->answered(*flush, appender_->answered(), answer.value());
  write_buffer_->answered(*flush);
  if (leased_ == 0) {
    report_commit(*flush, answer.value().first_offsets);
  } else {
    --leased_;
  }
  report_progress();
}

void FlushCommitter::report_commit(const Flush& flush, const std::vector<Offset>& first_offsets) {
  reported_ += flush.records();
  // First, so that it has run by the time commit() returns.
  if (on_commit_) on_commit_(reported_);
  write_buffer_->committed(flush, first_offsets);
}

void FlushCommitter::fail(const Error& error) {
  write_buffer_->fail(naming_topic(error, identity_.topic.info.name), is_fatal(error.code()));
  report_progress();
}

void FlushCommitter::report_progress() {
  for (const Task& task : std::exchange(awaiting_progress_, {})) task();
}

}  // namespace runnel::producer
