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

std::shared_ptr<FlushCommitter> FlushCommitter::start(Connection& connection,
                                                      WriterIdentity identity,
                                                      const WriterOptions& options,
                                                      std::shared_ptr<BufferPool> pool) {
  auto committer = std::make_shared<FlushCommitter>(connection, std::move(identity), options);
  EventLoop& loop = connection.loop();
  const std::weak_ptr weak = committer;
  const Task progress = [weak] {
    if (const auto self = weak.lock()) self->on_progress();
  };
  const Task interval_passed = [weak] {
    if (const auto self = weak.lock()) self->write_buffer().interval_passed();
  };
  // The on_commit callback must run on the I/O thread, so no other thread may take that one's
  // place.
  std::function<void(Lending)> lend;
  if (!options.on_commit)
    lend = [&loop, progress](Lending how) { loop.lend_thread(progress, how); };
  committer->write_buffer_ = std::make_unique<WriteBuffer>(
      loop, committer->identity().topic.info, options,
      WriteBuffer::Wakers{
          [&loop, progress] { loop.post(progress); }, lend,
          [&loop, interval_passed](Duration delay) { loop.after(delay, interval_passed); }},
      pool ? std::move(pool) : std::make_shared<BufferPool>(options.buffer_bytes));
  committer->open(options);
  return committer;
}

std::weak_ptr<FlushCommitter> FlushCommitter::weak_self() {
  return std::static_pointer_cast<FlushCommitter>(shared_from_this());
}

void FlushCommitter::finish(const Task& done) {
  if (!is_ahead_of_broker() || write_buffer_->stalled()) return CommitPipeline::finish(done);
  after_progress([&loop = connection().loop(), weak = weak_self(), done] {
    loop.post([weak, done] {
      if (const auto self = weak.lock()) self->finish(done);
    });
  });
}

void FlushCommitter::on_altered(std::size_t /*topic*/, const TopicInfo& info) {
  write_buffer_->follow(info);
}

void FlushCommitter::on_progress() {
  if (write_buffer_->stalled()) return;
  advance();
  const Appender& file = appender(0);
  for (const auto& flush :
       write_buffer_->take(file.stored() == file.size(), file.rooms_to_fill())) {
    if (unanswered() >= wire::max_unanswered_flushes)
      return fail(broken_invariant("a writer has at most 32 flushes unanswered"), true);
    flush->pack(write_buffer_->pool());
    add({&flush, 1}, flush->take_tags());
  }
}

void FlushCommitter::on_answered(const Flush& flush) {
  write_buffer_->answered(flush);
  // Otherwise on_committed() follows at once, and reports the progress.
  if (is_ahead_of_broker()) report_progress();
}

void FlushCommitter::on_committed(const Flush* flush, const std::vector<Offset>& first_offsets) {
  const std::uint64_t start = std::exchange(settled_, settled_ + flush->records());
  // The callback comes first, so that it has run by the time commit() returns.
  if (on_commit_) on_commit_(settled_);
  write_buffer_->committed(*flush, first_offsets);
  if (!bundles_.empty()) {
    const FlushPositions positions = flush->positions(first_offsets);
    while (const auto bundle = take_settled_bundle())
      bundle->done(BundlePositions{&positions, bundle->first - start});
  }
  report_progress();
}

void FlushCommitter::on_failure(const Error& error) {
  if (error.code() != ErrorCode::conflict || unanswered() == 0 ||
      !appender(0).oldest().has_checked_tags())
    return fail(error, is_fatal(error.code()) || !bundles_.empty());
  const std::shared_ptr<Flush> flush = drop_oldest();
  settled_ += flush->records();
  write_buffer_->dropped(*flush);
  while (const auto bundle = take_settled_bundle()) bundle->done(tl::unexpected{error});
  report_progress();
  on_progress();
}

std::optional<FlushCommitter::AwaitedBundle> FlushCommitter::take_settled_bundle() {
  if (bundles_.empty() || bundles_.front().first >= settled_) return std::nullopt;
  AwaitedBundle oldest = std::move(bundles_.front());
  bundles_.pop_front();
  return oldest;
}

void FlushCommitter::fail(const Error& error, bool fatal) {
  const Error named =
      with_outcome(naming_topic(error, identity().topic.info.name), error.outcome());
  write_buffer_->fail(named, fatal);
  for (const AwaitedBundle& bundle : std::exchange(bundles_, {}))
    bundle.done(tl::unexpected{named});
  if (fatal && awaiting_death_) std::exchange(awaiting_death_, nullptr)();
  report_progress();
}

void FlushCommitter::report_progress() {
  for (const Task& task : std::exchange(awaiting_progress_, {})) task();
}

}  // namespace runnel::producer
