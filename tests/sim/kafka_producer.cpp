#include "tests/sim/kafka_producer.h"

#include "gateway/kafka/wire/record_batch.h"

namespace runnel::sim {
namespace {

using kafka::Code;

// Kafka's limit for an idempotent producer.
constexpr std::size_t most_in_flight = 5;
constexpr kafka::Version first_with_record_batches = 3;

}  // namespace

KafkaProducer::KafkaProducer(World& home, const KafkaSetup& setup, History& written)
    : KafkaClient{home, setup, written}, source_{written.add_series_of_writers()} {
  tasks_.spawn(run());
}

void KafkaProducer::write(std::uint64_t more) {
  unwritten_ += more;
  until_there_is_work_.wake();
}

bool KafkaProducer::idle() const {
  return unwritten_ == 0 && std::ranges::all_of(lanes_, [](const auto& entry) {
           return entry.second.unacked.empty();
         });
}

Async<> KafkaProducer::step() {
  if (id_ < 0) {
    const kafka::InitProducerId request;
    const auto reply = co_await ask(request);
    expect(reply.error == Code::none && reply.producer >= 0, "a Kafka producer gets no id");
    id_ = reply.producer;
  }
  if (idle()) co_await until_there_is_work_.sleep_for(1s);
  if (unwritten_ > 0) make_batches();
  Batches batches;
  for (auto& [partition, lane] : lanes_) {
    if (lane.has_failed || lane.sent == std::min(most_in_flight, lane.unacked.size()) || one_in(3))
      continue;
    batches.push_back(lane.unacked[lane.sent++]);
    ++lane.in_flight;
  }
  const bool sends = !batches.empty();
  if (sends) tasks_.spawn(send(std::move(batches)));
  co_await sleep_for(up_to(sends || unwritten_ > 0 ? 3ms : 80ms));
  if (sends && one_in(60)) gateway.close();
}

void KafkaProducer::make_batches() {
  const auto sticky = static_cast<std::uint32_t>(below(partitions));
  std::map<std::uint32_t, std::vector<std::uint64_t>> numbers;
  std::map<std::uint32_t, kafka::OutgoingBatch> encoded;
  for (std::uint64_t count = 1 + below(one_in(4) ? 24 : 6); count > 0 && unwritten_ > 0;
       --count, --unwritten_) {
    const std::uint64_t number = topic.written(source_);
    const std::unique_ptr<Draft> draft = topic.draft(source_, number);
    topic.wrote(source_);
    if (!draft->record.timestamp) draft->record.timestamp = wall_time();
    const std::uint32_t partition = draft->record.partition.value_or(sticky);
    encoded.try_emplace(partition, 0, 0)
        .first->second.add(draft->record, numbers[partition].size());
    numbers[partition].push_back(number);
  }
  for (auto& [partition, batch] : encoded) {
    Lane& lane = lanes_[partition];
    if (lane.unacked.empty() && one_in(8)) {
      ++lane.epoch;
      lane.next_sequence = 0;
    }
    const std::size_t count = numbers[partition].size();
    lane.unacked.push_back(
        std::make_shared<Batch>(Batch{partition, numbers[partition],
                                      batch.finish(count, {id_, lane.epoch, lane.next_sequence})}));
    lane.next_sequence += static_cast<std::int32_t>(count);
  }
}

Async<> KafkaProducer::send(Batches batches) {
  kafka::Produce request{.acks = -1, .topics = {{topic_name()}}};
  for (const auto& batch : batches) {
    request.topics[0].partitions.push_back(
        {static_cast<std::int32_t>(batch->partition), {.pieces = {{batch->bytes}}}});
  }
  const bool may_be_denied = world.explains({ErrorCode::access_denied, ""});
  try {
    const auto reply = co_await ask(request, first_with_record_batches);
    for (std::size_t index = 0; index < batches.size(); ++index)
      hear(*batches[index], reply.topics.at(0).partitions.at(index));
  } catch (const KafkaConnection::Lost&) {
    may_have_missed_a_denial_ |= may_be_denied || world.explains({ErrorCode::access_denied, ""});
    for (const auto& batch : batches) settle(*batch, true);
  }
}

void KafkaProducer::hear(Batch& batch, const kafka::Produce::Outcome& outcome) {
  if (!alive()) return;
  if (outcome.error == Code::none) {
    for (auto offset = static_cast<Offset>(outcome.offset); const auto number : batch.numbers) {
      topic.saw({batch.partition, offset++}, topic.value_of(source_, number));
      topic.told(source_, number, Fate::committed);
    }
    batch.is_acked = true;
  } else if (outcome.error == Code::out_of_order_sequence_number ||
             outcome.error == Code::invalid_producer_epoch) {
    const bool follows_a_failure = lanes_.at(batch.partition).has_failed;
    expect(follows_a_failure || may_have_missed_a_denial_,
           "an idempotent producer's batch was refused: {}",
           outcome.message.value_or("its sequence is wrong"));
    if (!follows_a_failure) exit();
  } else {
    suffer(outcome.error, "Produce " + outcome.message.value_or(""));
    // No real producer retries after these. An exclusive writer, for one, may stay for ever.
    if (outcome.error == Code::policy_violation ||
        outcome.error == Code::topic_authorization_failed)
      exit();
  }
  settle(batch, outcome.error != Code::none);
}

void KafkaProducer::settle(const Batch& batch, bool has_failed) {
  Lane& lane = lanes_.at(batch.partition);
  --lane.in_flight;
  lane.has_failed = lane.has_failed || has_failed;
  for (; lane.sent > lane.in_flight && lane.unacked.front()->is_acked; --lane.sent)
    lane.unacked.pop_front();
  if (lane.in_flight == 0 && std::exchange(lane.has_failed, false)) lane.sent = 0;
}

}  // namespace runnel::sim
