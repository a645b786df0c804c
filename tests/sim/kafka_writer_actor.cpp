#include "tests/sim/kafka_writer_actor.h"

namespace runnel::sim {
namespace {

constexpr std::size_t most_in_flight = 5;

}  // namespace

KafkaWriterActor::KafkaWriterActor(World& home, KafkaProducers& producers)
    : Actor{home, AsAdministrator{}}, producers_{producers}, topic_{*producers.topic} {
  lose_connections();
}

void KafkaWriterActor::write(std::uint64_t more) {
  const auto producer = producers_.first_id + static_cast<std::int64_t>(below(2));
  const auto known = producers_.lanes.lower_bound({producer, 0});
  const std::size_t source = known != producers_.lanes.end() && known->first.first == producer
                                 ? known->second.source
                                 : topic_.add_series_of_writers();
  while (more > 0) {
    const auto sticky = static_cast<std::uint32_t>(below(topic_.topic.partitions()));
    std::map<std::uint32_t,
             std::pair<std::vector<std::unique_ptr<Draft>>, std::vector<std::uint64_t>>>
        batches;
    for (std::uint64_t count = 1 + below(6); count > 0 && more > 0; --count, --more) {
      const std::uint64_t number = topic_.written(source);
      std::unique_ptr<Draft> draft = topic_.draft(source, number);
      topic_.wrote(source);
      auto& [drafts, numbers] = batches[draft->record.partition.value_or(sticky)];
      drafts.push_back(std::move(draft));
      numbers.push_back(number);
    }
    for (auto& [partition, batch] : batches) {
      Lane& lane = producers_.lanes.try_emplace({producer, partition}, Lane{{producer}, source})
                       .first->second;
      add_batch(lane, batch.first, std::move(batch.second));
    }
  }
}

void KafkaWriterActor::add_batch(Lane& lane, std::span<const std::unique_ptr<Draft>> drafts,
                                 std::vector<std::uint64_t> numbers) {
  if (lane.unacked.empty() && one_in(8))
    lane.stamp = {lane.stamp.producer, static_cast<std::int16_t>(lane.stamp.epoch + 1)};
  kafka::OutgoingBatch batch{0, 0};
  const auto name = std::make_shared<PartitionName>();
  for (Offset offset = 0; const auto& draft : drafts) {
    Buffer stored;
    format::encode_record(
        stored.extend(format::encoded_size(draft->record, draft->record.value.size())),
        draft->record);
    batch.add(Batch{.partition = name, .time = wall_time()}.view(stored.data(), offset++));
  }
  lane.unacked.push_back(std::make_shared<KafkaProducers::Batch>(
      KafkaProducers::Batch{std::move(numbers), batch.finish(drafts.size(), lane.stamp)}));
  lane.stamp.first_sequence += static_cast<std::int32_t>(drafts.size());
}

void KafkaWriterActor::note(const Error& error) {
  Actor::note(error);
  // An exclusive writer may stay for ever.
  if (error.code() != ErrorCode::conflict) return;
  producers_.lanes.clear();
  producers_.first_id += 2;
}

void KafkaWriterActor::lose_connections() {
  ++connection_number_;
  for (auto& [key, lane] : producers_.lanes) lane.sent = 0;
}

void KafkaWriterActor::surprise() {
  if (!writer_ || writer_->write_buffer().has_uncommitted() || is_waiting_) return;
  connection.deregister(std::exchange(writer_, nullptr)->identity().farewell());
}

bool KafkaWriterActor::idle() const {
  return std::ranges::all_of(producers_.lanes,
                             [](const auto& entry) { return entry.second.unacked.empty(); });
}

bool KafkaWriterActor::act() {
  if (idle() || is_waiting_) return !idle();
  if (one_in(20)) lose_connections();
  if (!writer_ || writer_->write_buffer().is_dead()) {
    if (writer_) connection.deregister(std::exchange(writer_, nullptr)->identity().farewell(true));
    is_waiting_ = true;
    lose_connections();
    register_writer(topic_.topic, [this](const producer::WriterIdentity& identity) {
      writer_ =
          producer::FlushCommitter::start(connection, identity, {.flush_bytes = 1 + below(900)});
      sequences_ = std::make_shared<kafka::Sequences>(connection, writer_);
      is_waiting_ = false;
    });
    return true;
  }
  for (auto& [key, lane] : producers_.lanes) {
    if (lane.sent < std::min(most_in_flight, lane.unacked.size()) && !is_waiting_ && one_in(2))
      send(lane, key.second);
  }
  return true;
}

void KafkaWriterActor::send(Lane& lane, std::uint32_t partition) {
  if (!writer_->write_buffer().has_room_for_bundle()) return;
  if (!sequences_->knows(lane.stamp, partition)) {
    is_waiting_ = true;
    return sequences_->recall(lane.stamp, partition,
                              [this](const Result<std::monostate>& recalled) {
                                is_waiting_ = false;
                                if (const Error* error = recalled.error()) exit(*error);
                              });
  }
  const std::shared_ptr<KafkaProducers::Batch> batch = lane.unacked[lane.sent++];
  Buffer room;
  try {
    sequences_->write(partition, kafka::IncomingBatch{batch->bytes, room}, false,
                      [=, this, &lane, number = connection_number_](Result<Offset> first) {
                        if (const Error* error = first.error()) {
                          one_in(2) ? exit(*error)
                                    : post([this, failure = *error] { note(failure); });
                        } else if (alive() && number == connection_number_) {
                          hear(lane, partition, *batch, first.value());
                        }
                      });
  } catch (const kafka::Refusal& refusal) {
    violate("an idempotent producer's batch was refused: {}", refusal.what());
  }
}

void KafkaWriterActor::hear(Lane& lane, std::uint32_t partition, KafkaProducers::Batch& batch,
                            Offset first) {
  for (const std::uint64_t number : batch.numbers) {
    topic_.saw({partition, first++}, topic_.value_of(lane.source, number));
    topic_.told(lane.source, number, Fate::committed);
  }
  batch.is_acked = true;
  for (; lane.sent > 0 && lane.unacked.front()->is_acked; --lane.sent) lane.unacked.pop_front();
}

}  // namespace runnel::sim
