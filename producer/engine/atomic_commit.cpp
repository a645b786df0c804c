#include "producer/engine/atomic_commit.h"

#include <algorithm>

#include "stream/base/rare_path.h"

namespace runnel::producer {

std::shared_ptr<AtomicCommit> AtomicCommit::start(Connection& connection,
                                                  std::vector<WriterIdentity> writers,
                                                  std::optional<std::uint64_t> segment_bytes) {
  std::shared_ptr<AtomicCommit> commit{new AtomicCommit{connection, std::move(writers)}};
  const std::weak_ptr weak = commit;
  for (const WriterIdentity& writer : commit->writers_) {
    const auto progress = [weak] {
      if (const auto self = weak.lock()) self->advance();
    };
    const auto failure = [weak, topic = writer.topic.info.name](const Error& error) {
      const auto self = weak.lock();
      // Once all is stored, what fails is left over from an earlier commit.
      if (self && self->done_ && !self->awaiting_answer_)
        self->drop(with_outcome(naming_topic(error, topic), Outcome::failed));
    };
    commit->appenders_.push_back(std::make_shared<Appender>(connection, writer, segment_bytes,
                                                            Appender::Events{progress, failure}));
  }
  connection.observe(commit);
  commit->refresh();
  return commit;
}

void AtomicCommit::on_connected() {
  for (const auto& appender : appenders_) appender->retire(std::nullopt);
  refresh();
}

void AtomicCommit::refresh() {
  for (const WriterIdentity& writer : writers_) {
    refresh_topic(connection_, writer.topic, [weak = weak_from_this()](const KnownTopic& topic) {
      if (const auto self = weak.lock()) self->follow(topic);
    });
  }
}

void AtomicCommit::follow(const KnownTopic& topic) {
  const std::lock_guard lock{mutex_};
  for (std::size_t index = 0; index < writers_.size(); ++index) {
    if (writers_[index].topic.key != topic.key) continue;
    appenders_[index]->set_compression(topic.info.compression);
    alterations_[index] = topic.info;
    has_alterations_ = true;
  }
}

void AtomicCommit::pass_on_alterations(AtomicBatch& batch) {
  if (!has_alterations_) return;
  const std::lock_guard lock{mutex_};
  has_alterations_ = false;
  for (const auto& [index, topic] : std::exchange(alterations_, {})) batch.follow(index, topic);
}

void AtomicCommit::on_push(wire::Message& message) {
  if (const auto topic = alteration_in(message)) follow(*topic);
  if (const auto* sealed = message.AsSealed()) {
    for (const auto& appender : appenders_) appender->retire(SegmentId{sealed->segment});
  }
}

void AtomicCommit::commit(const std::vector<std::shared_ptr<Flush>>& flushes,
                          const GroupProgress& progress, Done done, std::vector<wire::TagT> tags) {
  for (std::size_t index = 0; index < flushes.size(); ++index) {
    if (flushes[index]) appenders_[index]->add(flushes[index]);
  }
  group_ = progress.group;
  tags_ = std::move(tags);
  moves_.clear();
  for (const GroupProgress::Step& step : progress.steps) {
    moves_.emplace_back(step.topic_key, step.generation, step.from, step.to, step.partition, false);
  }
  doubt_.clear();
  retry(std::move(done));
}

void AtomicCommit::retry(Done done) {
  done_ = std::move(done);
  advance();
}

void AtomicCommit::advance() {
  if (!done_ || awaiting_answer_) return;
  for (const auto& appender : appenders_) appender->advance();
  if (std::ranges::any_of(
          appenders_, [](const auto& appender) { return appender->stored() < appender->size(); }))
    return;
  wire::NotifyT notify;
  notify.group = group_;
  notify.moves = moves_;
  if (!tags_.empty()) notify.topic = writers_.at(0).topic.key;
  for (const wire::TagT& tag : tags_) notify.tags.push_back(std::make_unique<wire::TagT>(tag));
  for (const auto& appender : appenders_) {
    if (appender->size() > 0) appender->describe(0, notify);
  }
  awaiting_answer_ = true;
  connection_.call<wire::CommittedT>(std::move(notify),
                                     [weak = weak_from_this()](Result<wire::CommittedT> answer) {
                                       if (const auto self = weak.lock()) self->on_answer(answer);
                                     });
}

void AtomicCommit::on_answer(Result<wire::CommittedT>& answer) {
  awaiting_answer_ = false;
  const Error* const error = answer.error();
  if (error == nullptr) {
    for (const auto& appender : appenders_) {
      if (appender->size() > 0) appender->pop();
    }
    return std::exchange(done_,
                         nullptr)({.first_offsets = std::move(answer.value().first_offsets)});
  }
  const bool in_doubt = doubt_.remains_after(*error);
  if (error->code() == ErrorCode::segment_sealed) {
    rare_path<"atomic commit: it is written again">();
    for (const auto& appender : appenders_) appender->rewrite_all();
    return advance();
  }
  if (!in_doubt) return drop(with_outcome(with_topics(*error), Outcome::failed));
  rare_path<"atomic commit: its outcome is unknown">();
  std::exchange(done_, nullptr)({with_outcome(*error, Outcome::unknown), true});
}

Error AtomicCommit::with_topics(const Error& error) const {
  if (error.code() != ErrorCode::topic_deleted) return error;
  std::string names;
  for (const WriterIdentity& writer : writers_) names += quote(writer.topic.info.name) + ", ";
  return make_error(error.code(),
                    "a topic of this commit was deleted: {}or one that it was read from", names);
}

void AtomicCommit::drop(const Error& error) {
  for (const auto& appender : appenders_) appender->discard();
  std::exchange(done_, nullptr)({error, false});
}

}  // namespace runnel::producer
