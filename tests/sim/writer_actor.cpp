#include "tests/sim/writer_actor.h"

#include "stream/base/rare_path.h"

namespace runnel::sim {

using producer::WhenFull;

WriterActor::WriterActor(World& home, History& history, WriterOptions options, bool claims)
    : Actor{home},
      history_{history},
      id_{history.add_writer(options.exclusive || options.take_over)},
      claims_{claims} {
  // Only a writer with no callback lends its thread.
  if (!world.committers_may_lend || one_in(2))
    options.on_commit = [this](std::uint64_t records) { hear_of_commits(records); };
  register_writer(
      history.topic,
      [this, options](const producer::WriterIdentity& identity) {
        committer_ = producer::FlushCommitter::start(*this, connection, identity, options);
      },
      options);
}

void WriterActor::hear_of_commits(std::uint64_t records) {
  for (; alive() && committed_ < records; ++committed_)
    history_.told(id_, committed_, Fate::committed);
}

bool WriterActor::expects(const Error& error) const {
  return history_.doomed && comes_of_deletion(error);
}

void WriterActor::note(const Error& error) {
  Actor::note(error);
  if (committer_ && committer_->write_buffer().is_dead()) exit();
}

void WriterActor::surprise() {
  if (!committer_ || let_go_ || claim_) return;
  closing_ = true;
  if (one_in(2)) return;
  rare_path<"simulation: a writer is dropped with its records">();
  let_go_ = true;
  post([this] {
    connection.deregister(committer_->identity().farewell(true));
    committer_.reset();
    // Its place in the cast is for one that writes.
    after(up_to(5s), [this] { exit(); });
  });
}

bool WriterActor::act() {
  if (!committer_ || let_go_) return false;
  hear_of_commits(committer_->write_buffer().committed_records());
  collect_positions();
  if (claim_) end_claim();
  if (closing_) goal_ = written();
  bool has_room = claims_ || !one_in(4) || write_many();
  for (std::uint64_t burst = below(6); burst > 0 && has_room && !claim_ && written() < goal_;
       --burst)
    has_room = write_one();
  if (written() > committed_ && (written() == goal_ || !has_room || one_in(3)))
    committer_->write_buffer().commit(Lending::briefly);
  if (closing_ && committed_ == goal_) close();
  return written() < goal_ && has_room;
}

bool WriterActor::write_one() {
  const std::unique_ptr<Draft> draft = history_.draft(id_, written());
  const Record& record = draft->record;
  producer::WriteBuffer& write_buffer = committer_->write_buffer();
  if (claims_)
    return (claim_ = write_buffer.claim(record, record.value.size(), WhenFull::refuse)).has_value();
  bool taken = false;
  if (one_in(2)) {
    auto position = write_buffer.write_tracked(record, false, WhenFull::refuse);
    taken = position.valid();
    if (taken) tracked_.emplace_back(draft->value, std::move(position));
  } else {
    taken = write_buffer.write(record, WhenFull::refuse);
  }
  if (!taken) {
    rare_path<"simulation: a writer meets back pressure">();
    return false;
  }
  history_.wrote(id_);
  return true;
}

bool WriterActor::write_many() {
  std::vector<std::unique_ptr<Draft>> drafts(std::min(below(12), goal_ - written()));
  std::vector<Record> records;
  for (std::unique_ptr<Draft>& draft : drafts) {
    draft = history_.draft(id_, written() + records.size());
    records.push_back(draft->record);
  }
  std::span<const Record> left = records;
  // Nothing else runs meanwhile, so a failure can only come before the first record.
  committer_->write_buffer().write_many(left, WhenFull::refuse);
  for (std::size_t taken = records.size() - left.size(); taken > 0; --taken) history_.wrote(id_);
  return left.empty();
}

void WriterActor::end_claim() {
  const std::span<char> room = *std::exchange(claim_, std::nullopt);
  const bool publish = !one_in(10);
  history_.value_of(id_, written()).copy(room.data(), room.size());
  if (publish) history_.wrote(id_);
  committer_->write_buffer().end_claim(publish);
}

void WriterActor::collect_positions() {
  while (!tracked_.empty() && tracked_.front().second.wait_for(0s) == std::future_status::ready) {
    auto [value, position] = std::move(tracked_.front());
    tracked_.pop_front();
    history_.saw(position.get(), value);
  }
}

void WriterActor::close() {
  let_go_ = true;
  committer_->finish([this] {
    connection.call(committer_->identity().farewell(), [this](const Result<wire::DoneT>& answer) {
      rare_path<"simulation: a writer closes">();
      answer.error() != nullptr ? exit(*answer.error()) : exit();
    });
  });
}

}  // namespace runnel::sim
