#include "producer/engine/commit_pipeline.h"

#include "stream/base/invariant.h"
#include "stream/base/rare_path.h"

namespace runnel::producer {
namespace {

// The broker gives these errors only after it has looked for an earlier answer to the same commit.
// Others, such as disk_full, can also come from a broker that never saw the request.
bool proves_not_committed(ErrorCode code) {
  return code == ErrorCode::evicted || code == ErrorCode::conflict ||
         code == ErrorCode::topic_deleted || code == ErrorCode::segment_sealed ||
         code == ErrorCode::fenced;
}

}  // namespace

CommitPipeline::CommitPipeline(Connection& connection, std::vector<WriterIdentity> writers)
    : connection_{connection}, writers_{std::move(writers)}, notified_flushes_(writers_.size()) {}

void CommitPipeline::open(const WriterOptions& options) {
  const std::weak_ptr weak = weak_from_this();
  for (std::size_t topic = 0; topic < writers_.size(); ++topic) {
    const auto progress = [weak] {
      if (const auto self = weak.lock()) self->on_progress();
    };
    const auto failure = [weak, topic](const Error& error) {
      if (const auto self = weak.lock()) self->note_append_failure(topic, error);
    };
    appenders_.push_back(std::make_shared<Appender>(
        connection_, writers_[topic], options.segment_bytes, Appender::Events{progress, failure}));
  }
  if (options.excludes_others())
    mandate_ = std::make_shared<TopicMandate>(connection_, writers_.at(0));
  connection_.observe(weak);
  refresh();
}

void CommitPipeline::finish(const Task& done) {
  if (appenders_.empty()) return done();
  const auto left = std::make_shared<std::size_t>(appenders_.size());
  for (const auto& appender : appenders_) {
    appender->write_closing_mark([left, done] {
      if (--*left == 0) done();
    });
  }
}

void CommitPipeline::on_connected() {
  // The broker may have sealed a segment meanwhile, and even deleted it. An open descriptor would
  // keep such a file on the disk.
  for (const auto& appender : appenders_) appender->retire(std::nullopt);
  refresh();
}

// A topic may have been altered before its writer was registered, or while that was disconnected.
void CommitPipeline::refresh() {
  for (const WriterIdentity& writer : writers_) {
    connection_.call<wire::TopicStateT>(
        wire::DescribeTopicT{.name = writer.topic.info.name},
        [weak = weak_from_this()](Result<wire::TopicStateT> answer) {
          const auto self = weak.lock();
          if (self && answer) self->follow(from_wire(answer.value()));
        });
  }
}

void CommitPipeline::follow(const KnownTopic& topic) {
  for (std::size_t index = 0; index < writers_.size(); ++index) {
    if (writers_[index].topic.key != topic.key) continue;
    appenders_[index]->set_compression(topic.info.compression);
    on_altered(index, topic.info);
  }
}

void CommitPipeline::on_push(wire::Message& message) {
  if (const auto topic = alteration_in(message)) follow(*topic);
  if (const auto* sealed = message.AsSealed()) {
    for (const auto& appender : appenders_) appender->retire(SegmentId{sealed->segment});
  }
  // If there are commits under way, their answers tell which of them came in time.
  if (const auto* fenced = message.AsFenced(); fenced != nullptr && commits_.empty()) {
    for (const WriterIdentity& writer : writers_) {
      if (writer.writer == WriterId{fenced->writer}) stop(fenced_from(writer.topic.info.name));
    }
  }
}

void CommitPipeline::add(std::span<const std::shared_ptr<Flush>> flushes,
                         std::vector<wire::TagT> tags, const GroupProgress* progress) {
  Commit& commit = commits_.emplace_back();
  if (!tags.empty() || progress != nullptr)
    commit.attachments = std::make_unique<Attachments>(Attachments{.tags = std::move(tags)});
  if (progress != nullptr) {
    commit.attachments->group = progress->group;
    for (const GroupProgress::Step& step : progress->steps) {
      commit.attachments->moves.emplace_back(step.topic_key, step.generation, step.from, step.to,
                                             step.partition, false);
    }
  }
  for (std::size_t topic = 0; topic < flushes.size(); ++topic) {
    if (!flushes[topic]) continue;
    commit.topics.set(topic);
    appenders_[topic]->add(flushes[topic]);
    if (!is_stopped_ && !append_failure_) appenders_[topic]->advance();
  }
}

void CommitPipeline::advance() {
  is_stopped_ = false;
  if (!append_failure_) {
    for (const auto& appender : appenders_) appender->advance();
  }
  commit_under_mandate();
  while (may_notify_next()) notify_next();
  if (append_failure_ && notified_ == 0) stop(*std::exchange(append_failure_, std::nullopt));
}

void CommitPipeline::commit_under_mandate() {
  while (mandate_ && mandated_ < appenders_[0]->stored()) {
    const auto [flush, segment, sequence] = appenders_[0]->stored_at(mandated_);
    const auto first_offsets = mandate_->commit(flush, segment, sequence);
    if (!first_offsets) return;
    ++mandated_;
    on_committed(&flush, *first_offsets);
  }
}

bool CommitPipeline::may_notify_next() const {
  if (notified_ == commits_.size()) return false;
  const Commit& next = commits_[notified_];
  // The broker takes a writer's flushes only in sequence. So a commit that shares a topic with the
  // one ahead cannot overtake it. Any other commit must wait for that one's answer.
  if (notified_ > 0 && (next.topics & commits_[notified_ - 1].topics).none()) return false;
  for (std::size_t topic = 0; topic < appenders_.size(); ++topic) {
    if (next.topics[topic] && appenders_[topic]->stored() == notified_flushes_[topic]) return false;
  }
  return true;
}

void CommitPipeline::notify_next() {
  Commit& commit = commits_[notified_++];
  wire::NotifyT notify;
  for (std::size_t topic = 0; topic < appenders_.size(); ++topic) {
    if (commit.topics[topic]) appenders_[topic]->describe(notified_flushes_[topic]++, notify);
  }
  if (const auto& attached = commit.attachments) {
    notify.group = attached->group;
    notify.moves = attached->moves;
    if (!attached->tags.empty()) notify.topic = writers_.at(0).topic.key;
    for (const wire::TagT& tag : attached->tags)
      notify.tags.push_back(std::make_unique<wire::TagT>(tag));
  }
  const auto answered = [weak = weak_from_this(), epoch = epoch_](Result<wire::CommittedT> answer) {
    const auto self = weak.lock();
    if (!self || self->epoch_ != epoch) return;
    if (!answer) return self->handle_refusal(answer.error());
    self->accept(answer.value());
  };
  commit.request = connection_.call<wire::CommittedT>(std::move(notify), answered);
}

void CommitPipeline::accept(const wire::CommittedT& answer) {
  const std::bitset<max_topics> topics = commits_.front().topics;
  commits_.pop_front();
  if (--notified_ == 0) is_in_doubt_ = false;
  if (commits_.empty()) append_failure_.reset();
  std::shared_ptr<Flush> first;
  std::size_t batches = 0;
  for (std::size_t topic = 0; topic < appenders_.size(); ++topic) {
    if (!topics[topic]) continue;
    --notified_flushes_[topic];
    std::shared_ptr<Flush> flush = appenders_[topic]->pop();
    batches += flush->extents().size();
    on_answered(*flush);
    if (!first) first = std::move(flush);
  }
  if (answer.first_offsets.size() != batches)
    return stop(broken_invariant("a commit's answer has an offset for each batch"));
  if (mandate_) mandate_->answered(*first, appenders_[0]->answered(), answer);
  if (mandated_ > 0) {
    --mandated_;
  } else {
    on_committed(first.get(), answer.first_offsets);
  }
  // The next commit, or the report of a failure to store it, may have waited for this answer.
  if (notified_ == 0 && (append_failure_ || may_notify_next())) on_progress();
}

void CommitPipeline::handle_refusal(const Error& error) {
  ++epoch_;
  // If one of the later notifications were resent after a reconnect, it could be next in sequence
  // by then. The broker would commit it at a place that this writer has left.
  for (; notified_ > 0; --notified_) connection_.withdraw(commits_[notified_ - 1].request);
  std::ranges::fill(notified_flushes_, 0);
  // A commit may have been sent several times, so one lost answer leaves a doubt that most later
  // refusals do not clear. That is also why its flushes stay where they are for the next try.
  is_in_doubt_ =
      !proves_not_committed(error.code()) && (is_in_doubt_ || error.outcome() == Outcome::unknown);
  if (error.code() != ErrorCode::segment_sealed)
    return stop(with_outcome(error, is_in_doubt_ ? Outcome::unknown : Outcome::failed));
  rare_path<"writer: its flushes are written again">();
  for (const auto& appender : appenders_) appender->rewrite_all();
  on_progress();
}

void CommitPipeline::note_append_failure(std::size_t topic, const Error& error) {
  // A stopped pipeline has reported a failure already, and stores these flushes anew when it goes
  // on. If the appender has no flush, the failure is left over from a commit that was dropped.
  if (is_stopped_ || appenders_[topic]->size() == 0) return;
  // The broker ends a mandate by taking in all whole flushes, even one whose sync has failed.
  append_failure_ = with_outcome(naming_topic(error, writers_[topic].topic.info.name),
                                 mandate_ ? Outcome::unknown : Outcome::failed);
  on_progress();
}

void CommitPipeline::stop(const Error& error) {
  is_stopped_ = true;
  append_failure_.reset();
  on_failure(error);
}

std::shared_ptr<Flush> CommitPipeline::drop_oldest() {
  std::shared_ptr<Flush> first;
  for (std::size_t topic = 0; topic < appenders_.size(); ++topic) {
    if (!commits_.front().topics[topic]) continue;
    std::shared_ptr<Flush> flush = appenders_[topic]->drop_oldest();
    if (!first) first = std::move(flush);
  }
  commits_.pop_front();
  if (!commits_.empty()) rare_path<"writer: commits go on behind a refused one">();
  return first;
}

}  // namespace runnel::producer
