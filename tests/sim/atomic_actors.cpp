#include "tests/sim/atomic_actors.h"

#include "stream/protocol/bookmarks.h"

namespace runnel::sim {

void AtomicSession::registered(const producer::WriterIdentity& identity) {
  writers_.push_back(identity);
  if (writers_.size() == flushes_.size())
    engine_ = producer::AtomicCommitter::start(process_.connection, writers_, std::nullopt);
}

bool AtomicSession::ready(std::size_t most) {
  if (std::exchange(must_retry_, false)) engine_->retry(on_verdict());
  return engine_ && unsettled_.size() < most;
}

void AtomicSession::write(std::size_t topic, std::uint32_t partition, const Record& record) {
  auto& flush = flushes_.at(topic);
  if (!flush) flush = std::make_shared<producer::Flush>(pool_->take(0), process_.wall_time());
  const std::size_t bytes = format::encoded_size(record, record.value.size());
  format::encode_record(flush->extend(bytes), record);
  if (record.timestamp) flush->note_event_time();
  flush->accept_record(partition, bytes);
}

void AtomicSession::commit(const GroupProgress& progress, Settled settled,
                           std::vector<wire::TagT> tags) {
  for (const auto& flush : flushes_) {
    if (flush) flush->pack(*pool_);
  }
  unsettled_.push_back(std::move(settled));
  engine_->commit(flushes_, progress, on_verdict(), std::move(tags));
  std::ranges::fill(flushes_, nullptr);
}

producer::AtomicCommitter::Done AtomicSession::on_verdict() {
  return [this](const producer::AtomicCommitter::Verdict& verdict) {
    process_.post([this, verdict] {
      must_retry_ = verdict.is_pending();
      if (!must_retry_) {
        const Settled settled = std::move(unsettled_.front());
        unsettled_.pop_front();
        settled(as_result(verdict.failure));
      }
      if (verdict.failure) note_(*verdict.failure);
    });
  };
}

AtomicActor::AtomicActor(World& home, const std::vector<History*>& topics)
    : Actor{home}, session_{*this, topics.size(), [this](const Error& error) { note(error); }} {
  for (History* topic : topics) {
    topics_.emplace_back(topic, topic->add_writer());
    register_writer(topic->topic, [this](const auto& writer) { session_.registered(writer); });
  }
}

bool AtomicActor::expects(const Error& error) const {
  if (error.code() == ErrorCode::conflict) return true;
  return comes_of_deletion(error) &&
         std::ranges::any_of(topics_, [](const auto& topic) { return topic.first->doomed; });
}

void AtomicActor::note(const Error& error) {
  Actor::note(error);
  knows_of_deletion_ = knows_of_deletion_ || error.code() == ErrorCode::topic_deleted;
  if (error.code() == ErrorCode::closed || error.code() == ErrorCode::fenced) exit();
}

bool AtomicActor::act() {
  if (!session_.ready(most_under_way_) || commits_left_ == 0)
    return !idle() && connection.connected();
  --commits_left_;
  CommitHistory& commit = world.commits.emplace_back();
  for (std::size_t index = 0; index < topics_.size(); ++index) {
    const auto [topic, writer] = topics_[index];
    if (topic->doomed && knows_of_deletion_) continue;
    for (std::uint64_t count = below(3); count > 0; --count) {
      commit.parts.push_back({topic, writer, topic->written(writer)});
      const std::unique_ptr<Draft> draft = topic->draft(writer, topic->written(writer));
      session_.write(index, draft->record.partition.value_or(below(topic->topic.partitions())),
                     draft->record);
      topic->wrote(writer);
    }
  }
  if (commit.parts.empty()) return true;
  const bool must_fail = one_in(12);
  std::vector<wire::TagT> tags;
  if (must_fail) tags.push_back(bookmark_tag("atomic", "new", "never stored"));
  const auto settled = [&commit, must_fail](const Result<>& result) {
    expect(!result || !must_fail, "a commit was taken in spite of its bookmark");
    expect(must_fail || !failed_with(result, ErrorCode::conflict),
           "a commit was refused for the bookmark of another");
    for (const auto& [topic, writer, number] : commit.parts)
      topic->told(writer, number, result ? Fate::committed : Fate::refused);
  };
  session_.commit({}, settled, std::move(tags));
  return true;
}

CopierActor::CopierActor(World& home, const History& input, std::vector<History*> outputs)
    : ReaderActor{home,
                  input,
                  {.group = group, .until = Until::never, .ack_mode = AckMode::manual}},
      outputs_{std::move(outputs)},
      session_{*this, outputs_.size(), [this](const Error& error) { note(error); }} {
  for (const History* output : outputs_)
    register_writer(output->topic, [this](const auto& writer) { session_.registered(writer); });
}

bool CopierActor::expects(const Error& error) const {
  return ReaderActor::expects(error) ||
         (comes_of_deletion(error) && std::ranges::any_of(outputs_, &History::doomed));
}

void CopierActor::note(const Error& error) {
  ReaderActor::note(error);
  if (error.code() == ErrorCode::closed) exit();
}

void CopierActor::use(const RecordView& record) {
  for (std::size_t index = 0; index < outputs_.size(); ++index)
    session_.write(index, record.partition, {.value = record.value});
}

bool CopierActor::act() {
  if (!session_.ready()) return session_.committing() && connection.connected();
  note_positions();
  if (read(1 + below(30)) == 0) return false;
  const GroupProgress progress = cursor->progress();
  session_.commit(progress, [this, progress](const Result<>& result) {
    progress.settle(result.has_value());
    if (!result) forget_places();
  });
  return true;
}

}  // namespace runnel::sim
