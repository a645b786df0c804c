#include "gateway/kafka/sequences.h"

#include "stream/base/rare_path.h"

namespace runnel::kafka {
namespace {

// An idempotent producer has at most this many requests under way, so it repeats no older batch.
constexpr std::size_t remembered_batches = 5;
constexpr std::size_t cached_producers = 10'000;

std::string tag_prefix(std::int64_t producer, std::uint32_t partition) {
  return fmt::format("kafka/producer/{:x}/{}/", producer, partition);
}

}  // namespace

bool Sequences::knows(const Stamp& stamp, std::uint32_t partition) const {
  return stamp.producer < 0 || producers_.contains({stamp.producer, partition});
}

void Sequences::recall(const Stamp& stamp, std::uint32_t partition,
                       const std::function<void(Result<>)>& done) {
  const Source source{stamp.producer, partition};
  const Writer asker = writer();
  const wire::FindTagsT request{.topic = asker->identity().topic.key,
                                .writer = raw(asker->identity().writer),
                                .prefix = tag_prefix(stamp.producer, partition)};
  connection_.call<wire::TagsT>(
      request, [self = shared_from_this(), asker, source, done](Result<wire::TagsT> found) {
        if (!found) {
          // If a commit has failed meanwhile, that has ended the writer and is the real cause.
          const Result<> usable = attempt([&] { asker->write_buffer().has_room_for_bundle(); });
          // The broker may have forgotten the writer, and an idle one would never find that out.
          if (!asker->write_buffer().has_uncommitted()) asker->fail(found.error(), true);
          return done(usable ? without_value(found) : usable);
        }
        self->learn(source, found.value());
        done({});
      });
}

void Sequences::learn(const Source& source, const wire::TagsT& found) {
  if (producers_.size() >= cached_producers) {
    std::erase_if(producers_, [](const auto& entry) {
      return entry.second.empty() || entry.second.back()->offset;
    });
  }
  Recent recent;
  for (const auto& tag : found.tags) {
    if (tag->value.size() != sizeof(Mark)) continue;
    const auto mark = format::load<Mark>(tag->value.data());
    recent.push_back(std::make_shared<Taken>(Taken{mark, tag->offset + mark.place}));
  }
  std::ranges::sort(recent, {}, [](const auto& taken) { return taken->mark.serial; });
  producers_.try_emplace(source, std::move(recent));
}

Sequences::Taken* Sequences::judge(const Recent& recent, const IncomingBatch& batch,
                                   bool follows_a_failure) {
  const Stamp& stamp = batch.stamp();
  if (recent.empty() && follows_a_failure)
    throw Refusal{Code::out_of_order_sequence_number, "it would overtake a batch that has failed"};
  // Any sequence may be the first, since the producer may be older than the topic or its tags.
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

bool Sequences::write(std::uint32_t partition, const IncomingBatch& batch, bool follows_a_failure,
                      Done done) {
  if (batch.stored_bytes() > producer::Flush::max_bytes)
    throw Refusal{Code::message_too_large, "the batch's records take more than 128 MiB"};
  const Stamp& stamp = batch.stamp();
  if (stamp.producer < 0) {
    store(partition, batch, {}, nullptr, std::move(done));
    return true;
  }
  Recent& recent = producers_.at({stamp.producer, partition});
  if (Taken* const repeated = judge(recent, batch, follows_a_failure)) {
    rare_path<"kafka: a batch is a repeat">();
    if (repeated->offset) {
      done(*repeated->offset);
    } else {
      repeated->repeats.push_back(std::move(done));
    }
    return false;
  }
  const Mark mark{recent.empty() ? 0 : recent.back()->mark.serial + 1, stamp.epoch,
                  stamp.first_sequence, batch.size()};
  std::vector<producer::RecordTag> tags;
  tags.push_back({0,
                  {.name = tag_prefix(stamp.producer, partition) +
                           std::to_string(mark.serial % remembered_batches),
                   .value = {reinterpret_cast<const char*>(&mark), sizeof mark}}});
  auto taken = std::make_shared<Taken>(Taken{mark});
  store(partition, batch, std::move(tags), taken, std::move(done));
  recent.push_back(std::move(taken));
  if (recent.size() > remembered_batches) recent.pop_front();
  return true;
}

// A failure ends the writer, so a batch that was not stored is never judged against.
void Sequences::store(std::uint32_t partition, const IncomingBatch& batch,
                      std::vector<producer::RecordTag> tags, std::shared_ptr<Taken> taken,
                      Done done) const {
  const Writer target = writer();
  // The batch has checked its records' sizes, so one sample shows whether the topic takes them all.
  Record sample{.partition = partition};
  if (!batch.lacks_a_key()) sample.key = "";
  target->write_buffer().check(sample);
  const auto for_each = [&](const auto& take) {
    batch.for_each([&](Record record) {
      record.partition = partition;
      take(record);
    });
  };
  auto settle = [taken = std::move(taken),
                 done = std::move(done)](Result<producer::FlushCommitter::BundlePositions> stored) {
    if (!stored) rare_path<"kafka: a commit fails">();
    const Result<Offset> first =
        stored.map([](const auto& positions) { return positions[0].offset; });
    if (taken && first) taken->offset = first.value();
    done(first);
    if (!taken) return;
    for (const Done& repeat : std::exchange(taken->repeats, {})) repeat(first);
  };
  target->write_bundle(for_each, batch.stored_bytes(), std::move(tags), std::move(settle));
}

}  // namespace runnel::kafka
