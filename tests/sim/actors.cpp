#include "tests/sim/actors.h"

namespace runnel::sim {

Actor::Actor(Machine& machine) : ClientProcess{machine}, machine_{machine} {
  post([this] { turn(); });
}

void Actor::turn() {
  bool busy = false;
  try {
    busy = act();
  } catch (const Error& error) {
    note(error);
  }
  after(up_to(busy ? 6ms : 120ms), [this] { turn(); });
}

void Actor::note(const Error& error) {
  const ErrorCode code = error.code();
  expect(!life->alive || code == ErrorCode::broker_unavailable || code == ErrorCode::io_error ||
             code == ErrorCode::disk_full || code == ErrorCode::evicted,
         "a client got an error that no fault explains: {}", error.what());
  errors.push_back(error);
}

void Actor::exit(const Error& error) {
  // Callbacks must not throw, so the check waits for an event of its own.
  post([this, error] {
    note(error);
    machine_.kill(*life);
  });
}

void Actor::register_writer(const KnownTopic& topic,
                            const std::function<void(const producer::Registration&)>& then) {
  const producer::Registration registration{topic};
  connection.call(registration.request<wire::RegisterProducerT>(),
                  [this, registration, then](const Result<wire::DoneT>& answer) {
                    if (const Error* error = answer.error()) return exit(*error);
                    then(registration);
                  });
}

WriterActor::WriterActor(Machine& machine, History& history, WriterOptions options)
    : Actor{machine}, history_{history}, id_{history.add_writer()} {
  options.on_commit = [this](std::uint64_t records) {
    if (life->alive) history_.committed(id_, committed_ = records);
  };
  register_writer(history.topic, [this, options](const producer::Registration& registration) {
    pipeline_ = producer::Pipeline::start(*this, connection, registration, options);
  });
}

bool WriterActor::act() {
  if (!pipeline_) return false;
  collect_positions();
  for (std::uint64_t burst = below(6); burst > 0 && written_ < goal_; --burst) write_one();
  if (written_ > committed_ && (written_ == goal_ || one_in(3))) pipeline_->intake().commit();
  return written_ < goal_ && written_ - committed_ < 20;
}

void WriterActor::write_one() {
  const std::string value = history_.value_of(id_, written_);
  const std::string key = std::to_string(below(10));
  Record record{.value = value};
  if (one_in(2)) record.key = key;
  // A tracked write would wait if the writer were full, which it is not with so little pending.
  if (written_ - committed_ < 4) {
    tracked_.emplace_back(value, pipeline_->intake().write_tracked(record, false));
  } else if (!pipeline_->intake().write(record, producer::WhenFull::refuse)) {
    return;
  }
  ++written_;
  history_.wrote(id_);
}

void WriterActor::collect_positions() {
  while (!tracked_.empty() && tracked_.front().second.wait_for(0s) == std::future_status::ready) {
    auto [value, position] = std::move(tracked_.front());
    tracked_.pop_front();
    history_.saw(position.get(), value);
  }
}

ReaderActor::ReaderActor(Machine& machine, History& history, ReaderOptions options)
    : Actor{machine}, values(history.topic.partitions()), history_{history} {
  options.on_gap = [this](const Gap& gap) {
    history_.saw_gap(gap);
    check_continues(gap.partition, gap.first_offset, gap.end_offset);
    gaps.push_back(gap);
  };
  const auto feed =
      consumer::Feed::start(*this, connection, options, consumer::Feed::Mode::read_files);
  outlet = std::make_shared<consumer::Outlet>(feed);
  feed->subscribe(history.topic, options.from, [this](const Result<std::monostate>& result) {
    if (const Error* error = result.error()) return exit(*error);
    subscribed_ = true;
  });
}

bool ReaderActor::act() {
  return subscribed_ &&
         read(outlet->feed().options().until == Until::never ? 1 + below(40) : SIZE_MAX) > 0;
}

std::size_t ReaderActor::read(std::size_t most) {
  std::size_t count = 0;
  for (bool more = outlet->lease_next(Instant{}); more;
       more = count < most && outlet->lease_another({})) {
    for (Batch& batch = outlet->lease().batch; !batch.empty() && count < most;
         batch.pop_front(), ++count) {
      const RecordView record = batch.view(batch.next, batch.first_offset);
      history_.saw({record.partition, record.offset}, record.value);
      // A partition that has been with another member starts afresh.
      if (std::exchange(generations_[record.partition], outlet->lease().lane->generation) !=
          outlet->lease().lane->generation)
        next_.erase(record.partition);
      check_continues(record.partition, record.offset, record.offset + 1);
      use(record);
    }
  }
  outlet->end_lease();
  return count;
}

void ReaderActor::use(const RecordView& record) {
  values[record.partition].emplace_back(record.value);
}

// Copiers rewind after a refusal, and their order shows in their output.
void ReaderActor::check_continues(std::uint32_t partition, Offset first, Offset end) {
  const auto [next, fresh] = next_.try_emplace(partition, first);
  expect(next->second == first || outlet->feed().options().ack_mode == AckMode::manual,
         "a reader of {}/{} went from offset {} to {} unannounced", history_.topic.info.name,
         partition, next->second, first);
  next->second = end;
}

CopierActor::CopierActor(Machine& machine, History& input,
                         const std::array<const History*, 2>& outputs)
    : ReaderActor{machine,
                  input,
                  {.group = "copiers", .until = Until::never, .ack_mode = AckMode::manual}} {
  for (const History* output : outputs) {
    register_writer(output->topic, [this](const producer::Registration& registration) {
      writers_.push_back(registration);
      if (writers_.size() == 2)
        commit_ = producer::AtomicCommit::start(connection, writers_, std::nullopt);
    });
  }
}

void CopierActor::use(const RecordView& record) {
  const Record copy{.value = record.value};
  const std::size_t bytes = format::encoded_size(copy, copy.value.size());
  for (const auto& flush : flushes_) {
    format::encode_record(flush->extend(bytes), copy);
    flush->keep(record.partition, bytes);
  }
}

bool CopierActor::act() {
  if (!commit_ || committing_) return committing_ && connection.connected();
  const auto done = [this](const producer::AtomicCommit::Verdict& verdict) {
    post([this, verdict] { on_verdict(verdict); });
  };
  if (unsettled_) {
    committing_ = true;
    commit_->retry(done);
    return false;
  }
  flushes_ = {std::make_shared<producer::Flush>(pool_->take(0), wall_time()),
              std::make_shared<producer::Flush>(pool_->take(0), wall_time())};
  if (read(1 + below(30)) == 0) return false;
  for (const auto& flush : flushes_) flush->pack(*pool_, writers_[0].topic.partitions());
  unsettled_ = outlet->progress();
  committing_ = true;
  commit_->commit(flushes_, *unsettled_, done);
  return true;
}

void CopierActor::on_verdict(const producer::AtomicCommit::Verdict& verdict) {
  committing_ = false;
  if (!verdict.pending) std::exchange(unsettled_, std::nullopt)->settle(!verdict.failure);
  if (verdict.failure) note(*verdict.failure);
}

}  // namespace runnel::sim
