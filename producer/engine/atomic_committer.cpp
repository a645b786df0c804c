#include "producer/engine/atomic_committer.h"

#include "stream/base/rare_path.h"

namespace runnel::producer {

std::shared_ptr<AtomicCommitter> AtomicCommitter::start(
    Connection& connection, std::vector<WriterIdentity> writers,
    std::optional<std::uint64_t> segment_bytes) {
  auto committer = std::make_shared<AtomicCommitter>(connection, std::move(writers));
  committer->open({.segment_bytes = segment_bytes});
  return committer;
}

void AtomicCommitter::commit(const std::vector<std::shared_ptr<Flush>>& flushes,
                             const GroupProgress& progress, Done done,
                             std::vector<wire::TagT> tags) {
  waiting_.push_back(std::move(done));
  add(flushes, std::move(tags), &progress);
  on_progress();
}

void AtomicCommitter::retry(Done done) {
  waiting_.front() = std::move(done);
  advance();
}

void AtomicCommitter::on_progress() {
  if (!waiting_.empty() && waiting_.front()) advance();
}

void AtomicCommitter::on_committed(const Flush* /*first*/,
                                   const std::vector<Offset>& /*first_offsets*/) {
  settle_oldest({});
}

void AtomicCommitter::on_failure(const Error& error) {
  if (waiting_.empty()) return;
  if (error.outcome() == Outcome::unknown) {
    rare_path<"atomic commit: its outcome is unknown">();
    return std::exchange(waiting_.front(), nullptr)({error});
  }
  drop_oldest();
  settle_oldest({with_topics(error)});
  on_progress();
}

void AtomicCommitter::settle_oldest(Verdict verdict) {
  const Done done = std::move(waiting_.front());
  waiting_.pop_front();
  done(std::move(verdict));
}

// The broker no longer knows a deleted topic's name.
Error AtomicCommitter::with_topics(const Error& error) const {
  if (error.code() != ErrorCode::topic_deleted) return error;
  std::string names;
  for (const WriterIdentity& writer : writers()) names += quote(writer.topic.info.name) + ", ";
  return make_error(error.code(),
                    "a topic of this commit was deleted: {}or one that it was read from", names);
}

void AtomicCommitter::on_altered(std::size_t topic, const TopicInfo& info) {
  const std::lock_guard lock{mutex_};
  alterations_[topic] = info;
  has_alterations_ = true;
}

void AtomicCommitter::pass_on_alterations(AtomicBatch& batch) {
  if (!has_alterations_) return;
  const std::lock_guard lock{mutex_};
  has_alterations_ = false;
  for (const auto& [index, topic] : std::exchange(alterations_, {})) batch.follow(index, topic);
}

}  // namespace runnel::producer
