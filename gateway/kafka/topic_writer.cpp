#include "gateway/kafka/topic_writer.h"

#include "stream/base/rare_path.h"

namespace runnel::kafka {
namespace {

// So many requests may be under way from one idempotent producer.
constexpr std::size_t remembered_batches = 5;
constexpr std::size_t cached_producers = 10'000;
constexpr std::size_t usual_round_bytes = 8_MiB;

std::string tag_prefix(std::int64_t producer, std::uint32_t partition) {
  return fmt::format("kafka/producer/{:x}/{}/", producer, partition);
}

}  // namespace

TopicWriter::TopicWriter(Connection& connection, producer::WriterIdentity identity)
    : connection_{connection},
      identity_{std::move(identity)},
      engine_{producer::AtomicCommitter::start(connection, {identity_}, std::nullopt)},
      filling_{connection.loop(), {.buffer_bytes = usual_round_bytes}} {
  filling_.add_topic(identity_.topic.info);
}

bool TopicWriter::knows(const Stamp& stamp, std::uint32_t partition) const {
  return stamp.producer < 0 || producers_.contains({stamp.producer, partition});
}

void TopicWriter::recall(const Stamp& stamp, std::uint32_t partition,
                         const std::function<void(Result<std::monostate>)>& done) {
  const Source source{stamp.producer, partition};
  connection_.call<wire::TagsT>(
      wire::FindTagsT{.topic = identity_.topic.key,
                      .writer = raw(identity_.writer),
                      .prefix = tag_prefix(stamp.producer, partition)},
      [self = shared_from_this(), source, done](Result<wire::TagsT> found) {
        if (const Error* error = found.error()) {
          // A commit that has failed meanwhile has ended the writer, and is the real cause.
          const Error cause = self->failure_.value_or(*error);
          if (self->is_idle()) self->close([] {});
          return done(cause);
        }
        self->learn(source, found.value());
        done(std::monostate{});
      });
}

void TopicWriter::learn(const Source& source, const wire::TagsT& found) {
  if (producers_.size() >= cached_producers) {
    std::erase_if(producers_, [](const auto& entry) {
      return entry.second.empty() || entry.second.back()->offset;
    });
  }
  Recent recent;
  for (const auto& tag : found.tags) {
    if (tag->value.size() != sizeof(Mark)) continue;
    const auto mark = format::load<Mark>(tag->value.data());
    recent.push_back(std::make_shared<Taken>(Taken{mark, source.second, tag->offset + mark.place}));
  }
  std::ranges::sort(recent, {}, [](const auto& taken) { return taken->mark.serial; });
  producers_.try_emplace(source, std::move(recent));
}

TopicWriter::Taken* TopicWriter::judge(const Recent& recent, const IncomingBatch& batch,
                                       bool follows_a_failure) {
  const Stamp& stamp = batch.stamp();
  // Any sequence may be the first, since the producer may be older than the topic or its tags.
  if (recent.empty() && follows_a_failure)
    throw Refusal{Code::out_of_order_sequence_number, "it would overtake a batch that has failed"};
  if (recent.empty()) return nullptr;
  const Mark& last = recent.back()->mark;
  if (stamp.epoch < last.epoch)
    throw Refusal{Code::invalid_producer_epoch, "the producer has gone on to a later epoch"};
  for (const auto& taken : recent) {
    const Mark& mark = taken->mark;
    if (mark.epoch == stamp.epoch && mark.first_sequence == stamp.first_sequence &&
        mark.records == batch.size())
      return taken.get();
  }
  const std::int64_t next =
      stamp.epoch > last.epoch ? 0 : (std::int64_t{last.first_sequence} + last.records) & INT32_MAX;
  if (stamp.first_sequence != next) {
    throw Refusal{Code::out_of_order_sequence_number, "its sequence is {}, and the next is {}",
                  stamp.first_sequence, next};
  }
  return nullptr;
}

bool TopicWriter::write(std::uint32_t partition, const IncomingBatch& batch, bool follows_a_failure,
                        const Done& done) {
  if (failure_) throw with_outcome(*failure_, Outcome::failed);
  if (batch.stored_bytes() > producer::Flush::max_bytes)
    throw Refusal{Code::message_too_large, "the batch's records take more than 128 MiB"};
  const Stamp& stamp = batch.stamp();
  Recent* const recent = stamp.producer < 0 ? nullptr : &producers_.at({stamp.producer, partition});
  if (Taken* const repeated =
          recent != nullptr ? judge(*recent, batch, follows_a_failure) : nullptr) {
    rare_path<"kafka: a batch is a repeat">();
    repeated->offset ? done(*repeated->offset) : repeated->waiting.push_back(done);
    return false;
  }
  engine_->pass_on_alterations(filling_);
  Record sample{.partition = partition};
  if (!batch.lacks_a_key()) sample.key = "";
  filling_.check(0, sample);

  Round& round = round_with_room(batch.stored_bytes());
  batch.for_each([&](Record record) {
    record.partition = partition;
    filling_.write(0, record);
  });
  round.bytes += batch.stored_bytes();
  const Mark mark{recent == nullptr || recent->empty() ? 0 : recent->back()->mark.serial + 1,
                  stamp.epoch, stamp.first_sequence, batch.size(), round.records[partition]};
  round.records[partition] += batch.size();
  round.batches.push_back(std::make_shared<Taken>(Taken{mark, partition, {}, {done}}));
  if (recent == nullptr) return true;
  recent->push_back(round.batches.back());
  if (recent->size() > remembered_batches) recent->pop_front();
  round.tags.push_back({.name = tag_prefix(stamp.producer, partition) +
                                std::to_string(mark.serial % remembered_batches),
                        .value = {reinterpret_cast<const char*>(&mark), sizeof mark},
                        .partition = partition});
  return true;
}

TopicWriter::Round& TopicWriter::round_with_room(std::size_t bytes) {
  constexpr std::size_t most_batches = 10'000;
  // After the other requests that have arrived.
  if (rounds_.empty())
    connection_.loop().post([self = shared_from_this()] { self->commit_next(); });
  if (!rounds_.empty() && (rounds_.back().bytes + bytes > usual_round_bytes ||
                           rounds_.back().batches.size() == most_batches))
    cut();
  return rounds_.empty() || rounds_.back().flush ? rounds_.emplace_back() : rounds_.back();
}

void TopicWriter::cut() {
  if (!rounds_.back().flush) rounds_.back().flush = filling_.take().at(0);
}

void TopicWriter::commit_next() {
  if (rounds_.size() == 1) cut();
  engine_->commit(
      {rounds_.front().flush}, {},
      [self = shared_from_this()](const auto& verdict) { self->settle(verdict); },
      rounds_.front().tags);
}

void TopicWriter::settle(const producer::AtomicCommitter::Verdict& verdict) {
  if (verdict.failure) {
    rare_path<"kafka: a commit fails">();
    failure_ = verdict.failure;
    connection_.deregister(identity_.farewell(true));
    for (const Round& round : std::exchange(rounds_, {})) {
      for (const auto& taken : round.batches) {
        for (const Done& done : std::exchange(taken->waiting, {})) done(*failure_);
      }
    }
    return;
  }
  const Round round = std::move(rounds_.front());
  rounds_.pop_front();
  // Before anyone is told, who might write again.
  if (!rounds_.empty())
    connection_.loop().post([self = shared_from_this()] { self->commit_next(); });
  std::map<std::uint32_t, Offset> starts;
  for (const auto& [partition, records] : round.records)
    starts.emplace(partition, verdict.first_offsets.at(starts.size()));
  for (const auto& taken : round.batches) {
    const Offset offset = taken->offset.emplace(starts.at(taken->partition) + taken->mark.place);
    for (const Done& done : std::exchange(taken->waiting, {})) done(offset);
  }
}

void TopicWriter::close(const Task& done) {
  if (failure_) return done();
  failure_.emplace(ErrorCode::closed, "the topic's writer has been closed");
  engine_->finish([self = shared_from_this(), done] {
    self->connection_.deregister(self->identity_.farewell(), [done](const MaybeError&) { done(); });
  });
}

}  // namespace runnel::kafka
