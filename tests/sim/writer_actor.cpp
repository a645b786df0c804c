#include "tests/sim/writer_actor.h"

#include "stream/base/rare_path.h"

namespace runnel::sim {

using producer::WhenFull;

WriterActor::WriterActor(World& home, History& history, WriterOptions options, bool claims)
    : Actor{home},
      history_{history},
      id_{history.add_writer()},
      claims_{claims},
      has_room_for_a_few_{options.buffer_bytes >= 8_KiB} {
  options.on_commit = [this](std::uint64_t records) {
    for (; alive() && committed_ < records; ++committed_)
      history_.told(id_, committed_, Fate::committed);
  };
  register_writer(history.topic, [this, options](const producer::WriterIdentity& identity) {
    committer_ = producer::FlushCommitter::start(*this, connection, identity, options);
  });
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
  collect_positions();
  if (claim_) end_claim();
  if (closing_) goal_ = written();
  bool has_room = true;
  for (std::uint64_t burst = below(6); burst > 0 && has_room && !claim_ && written() < goal_;
       --burst)
    has_room = write_one();
  if (written() > committed_ && (written() == goal_ || !has_room || one_in(3)))
    committer_->write_buffer().commit();
  if (closing_ && committed_ == goal_) close();
  return written() < goal_ && has_room;
}

bool WriterActor::write_one() {
  const std::string value = history_.value_of(id_, written());
  const std::string key = std::to_string(below(10));
  Record record{.value = value};
  if (one_in(2)) record.key = key;
  producer::WriteBuffer& write_buffer = committer_->write_buffer();
  if (claims_)
    return (claim_ = write_buffer.claim(record, value.size(), WhenFull::refuse)).has_value();
  // A tracked write would wait if the writer were full, which it is not with so little pending.
  if (written() - committed_ < (has_room_for_a_few_ ? 4 : 1)) {
    tracked_.emplace_back(value, write_buffer.write_tracked(record, false));
  } else if (!write_buffer.write(record, WhenFull::refuse)) {
    rare_path<"simulation: a writer meets back pressure">();
    return false;
  }
  history_.wrote(id_);
  return true;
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
