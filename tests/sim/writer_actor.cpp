#include "tests/sim/writer_actor.h"

#include "stream/base/rare_path.h"
#include "stream/protocol/bookmarks.h"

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
        committer_ = producer::FlushCommitter::start(connection, identity, options);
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
      answer ? exit() : exit(answer.error());
    });
  });
}

BundleActor::BundleActor(World& home, History& history, const WriterOptions& options)
    : Actor{home}, history_{history}, id_{history.add_writer()} {
  register_writer(history.topic, [this, options](const producer::WriterIdentity& identity) {
    committer_ = producer::FlushCommitter::start(connection, identity, options);
  });
}

void BundleActor::note(const Error& error) {
  Actor::note(error);
  exit();
}

bool BundleActor::act() {
  if (!committer_ || idle()) return false;
  for (std::uint64_t burst = below(is_hasty_ ? 200 : 5);
       burst > 0 && history_.written(id_) < goal_ &&
       committer_->write_buffer().has_room_for_bundle();
       --burst)
    write_bundle();
  return connection.connected();
}

std::string BundleActor::bookmark_of(const Bundle& bundle) const {
  return fmt::format("{}/{}", id_, bundle.first);
}

void BundleActor::write_bundle() {
  Bundle bundle{history_.written(id_),
                std::min(is_hasty_ ? 1 : 1 + below(5), goal_ - history_.written(id_))};
  std::vector<std::unique_ptr<Draft>> drafts;
  std::size_t bytes = 0;
  while (drafts.size() < bundle.records) {
    drafts.push_back(history_.draft(id_, bundle.first + drafts.size()));
    bytes += committer_->write_buffer().check(drafts.back()->record);
  }
  std::vector<producer::RecordTag> tags;
  if (!one_in(3)) {
    bundle.marked = below(bundle.records);
    bundle.must_fail = one_in(10);
    tags.push_back({*bundle.marked, bookmark_tag(bookmark_of(bundle), "set",
                                                 bundle.must_fail ? "never stored" : "")});
  }
  const auto for_each = [&](const auto& take) {
    for (const auto& draft : drafts) take(draft->record);
  };
  const auto done = [this, bundle](Result<producer::FlushCommitter::BundlePositions> stored) {
    if (!stored)
      return post([this, bundle, failure = stored.error()] { hear_of_failure(bundle, failure); });
    std::vector<RecordPosition> positions;
    while (positions.size() < bundle.records) positions.push_back(stored.value()[positions.size()]);
    post([this, bundle, positions] { hear_of_commit(bundle, positions); });
  };
  committer_->write_bundle(for_each, bytes, std::move(tags), done);
  for (std::size_t count = 0; count < bundle.records; ++count) history_.wrote(id_);
  ++under_way_;
}

void BundleActor::hear_of_commit(const Bundle& bundle,
                                 const std::vector<RecordPosition>& positions) {
  --under_way_;
  expect(!bundle.must_fail, "a commit was taken in spite of its bookmark");
  for (std::size_t index = 0; index < bundle.records; ++index) {
    history_.saw(positions[index], history_.value_of(id_, bundle.first + index));
    history_.told(id_, bundle.first + index, Fate::committed);
  }
  if (!bundle.marked || history_.buffered()) return;
  const auto compare = [this,
                        offset = positions[*bundle.marked].offset](Result<wire::TagsT> found) {
    if (!found) return exit(found.error());
    const auto& tags = found.value().tags;
    post([is_right = tags.size() == 1 && tags[0]->offset == offset] {
      expect(is_right, "a tag was lost, or does not have the offset of its record");
    });
  };
  connection.call<wire::TagsT>(bookmark_request(history_.topic.key, bookmark_of(bundle)), compare);
}

void BundleActor::hear_of_failure(const Bundle& bundle, const Error& error) {
  --under_way_;
  // A power loss can undo a buffered commit, which the broker then refuses when it is resent. A
  // reader may have had its records by then.
  for (std::size_t index = 0;
       index < bundle.records && error.outcome() == Outcome::failed && !history_.buffered();
       ++index)
    history_.told(id_, bundle.first + index, Fate::refused);
  if (error.code() != ErrorCode::conflict) return note(error);
  expect(bundle.marked.has_value(), "a commit was refused for the bookmark of another");
  expect(error.outcome() == Outcome::failed, "a commit that a bookmark refused may be stored");
}

}  // namespace runnel::sim
