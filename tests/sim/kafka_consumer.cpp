#include "tests/sim/kafka_consumer.h"

#include <runnel/format/batch.h>

#include "gateway/kafka/wire/record_batch.h"
#include "stream/base/rare_path.h"

namespace runnel::sim {
namespace {

using kafka::ByteReader;
using kafka::Code;

struct FetchedBatch {
  /// Each with its offset, as identity_of() gives it.
  std::vector<std::pair<Offset, std::string_view>> records;
  Offset end = 0;
};

std::optional<std::string_view> take_field(ByteReader& in) {
  const std::int64_t size = in.signed_number();
  return size < 0 ? std::nullopt : std::optional{in.take(size)};
}

// The gateway's own decoder is not used, since it takes only batches that have no holes.
FetchedBatch take_batch(ByteReader& batches) {
  const auto base = batches.number<Offset>();
  ByteReader in{batches.take(batches.number<std::uint32_t>())};
  in.take(5);  // The leader's epoch and the version.
  const auto checksum = in.number<std::uint32_t>();
  expect(checksum == format::crc32c(in.rest()), "a fetched batch does not match its checksum");
  in.take(2);  // The attributes.
  FetchedBatch batch{.end = base + in.number<std::uint32_t>() + 1};
  in.take(30);  // The times and the producer's stamp.
  for (auto count = in.number<std::uint32_t>(); count > 0; --count) {
    ByteReader record{in.take(in.signed_number())};
    record.take(1);
    record.signed_number();
    const Offset offset = base + record.signed_number();
    take_field(record);
    std::optional<std::string_view> identity = take_field(record);
    if (!identity && record.signed_number() > 0 && take_field(record))
      identity = take_field(record);
    expect(offset < batch.end, "a fetched batch ends before its last record");
    batch.records.emplace_back(offset, identity.value_or(""));
  }
  return batch;
}

std::int32_t some_size() {
  return static_cast<std::int32_t>(one_in(2) ? 1_MiB : 1 + below(one_in(2) ? 500 : 5000));
}

}  // namespace

Offset KafkaFetcher::known_end(std::int32_t partition) const {
  const auto after = topic.seen().lower_bound({partition + 1, 0});
  if (after == topic.seen().begin()) return 0;
  const Place& last = std::prev(after)->first;
  return std::cmp_equal(last.first, partition) ? last.second + 1 : 0;
}

bool KafkaFetcher::has_caught_up(std::int32_t partition) const {
  const auto place = places.find(partition);
  return (place == places.end() ? 0 : place->second) >= known_end(partition);
}

Async<> KafkaFetcher::fetch() {
  kafka::Fetch request{.max_wait_ms = one_of({0, 100, 500, 1500, 2500}),
                       .min_bytes = one_in(4) ? some_size() : 1,
                       .max_bytes = some_size(),
                       .topics = {{topic_name()}}};
  std::vector<kafka::Fetch::Partition>& wanted = request.topics[0].partitions;
  for (const auto& [index, offset] : places) {
    wanted.insert(
        wanted.begin() + static_cast<long>(below(wanted.size() + 1)),
        {.index = index, .offset = static_cast<std::int64_t>(offset), .max_bytes = some_size()});
  }
  const auto reply = co_await ask(request, 0, 1ms * request.max_wait_ms);
  bool has_failed = false;
  for (const kafka::Fetch::Outcome& outcome : reply.topics.at(0).partitions) {
    if (outcome.error == Code::none) {
      read_batches(outcome);
    } else if (outcome.error == Code::offset_out_of_range) {
      co_await move_to_the_floor(outcome.index);
    } else {
      suffer(outcome.error, "Fetch");
      has_failed = true;
    }
  }
  co_await sleep_for(up_to(has_failed ? 500ms : 20ms));
}

void KafkaFetcher::read_batches(const kafka::Fetch::Outcome& outcome) {
  Offset& next = places.at(outcome.index);
  const Offset asked = next;
  for (ByteReader in{outcome.batches.pieces.at(0).bytes}; !in.rest().empty();) {
    const FetchedBatch batch = take_batch(in);
    expect(batch.end > next, "a Kafka consumer gets a batch that it has passed");
    for (const auto& [offset, identity] : batch.records) {
      topic.saw({static_cast<std::uint32_t>(outcome.index), offset}, identity);
      // A batch may begin before the offset that was asked for, but not before another's end.
      if (offset < asked && next == asked) continue;
      expect(offset >= next, "a Kafka consumer gets offset {} of {} twice", offset, topic_name());
      pass_up_to(outcome.index, offset);
      next = offset + 1;
    }
    pass_up_to(outcome.index, batch.end);
  }
  expect(std::cmp_less_equal(next, outcome.end_offset),
         "a Kafka consumer is told of an end that it has passed");
}

// Kafka has no way to announce lost offsets, so a consumer passes those of a buffered topic too.
void KafkaFetcher::pass_up_to(std::int32_t partition, Offset end) {
  const auto index = static_cast<std::uint32_t>(partition);
  const Offset first = std::exchange(places.at(partition), end);
  if (first == end) return;
  rare_path<"simulation: a Kafka consumer passes offsets that have no record">();
  if (!topic.buffered()) return topic.saw_hole(index, first, end);
  topic.saw_gap({.cause = Gap::Cause::lost, .message = "a Kafka consumer skipped some"});
  for (auto seen = topic.seen().lower_bound({index, first});
       seen != topic.seen().lower_bound({index, end}); ++seen) {
    expect(topic.may_be_lost(seen->second), "a Kafka consumer skipped offset {} of {}",
           seen->first.second, topic_name());
  }
}

Async<> KafkaFetcher::move_to_the_floor(std::int32_t partition) {
  const auto floor = co_await list_offset(partition, earliest);
  if (!floor) co_return;
  Offset& next = places.at(partition);
  expect(topic.rules().any() && std::cmp_greater(floor->offset, next),
         "a Kafka consumer is told that offset {} of {}/{} is out of range, and the first is {}",
         next, topic_name(), partition, floor->offset);
  rare_path<"simulation: retention overtakes a Kafka consumer">();
  next = floor->offset;
}

Async<std::optional<kafka::ListOffsets::Outcome>> KafkaFetcher::list_offset(std::int32_t partition,
                                                                            std::int64_t time) {
  const kafka::ListOffsets request{
      .topics = {{topic_name(), {{.index = partition, .time = time}}}}};
  const auto reply = co_await ask(request);
  const kafka::ListOffsets::Outcome& outcome = reply.topics.at(0).partitions.at(0);
  if (outcome.error == Code::none) co_return outcome;
  suffer(outcome.error, "ListOffsets");
  co_return std::nullopt;
}

KafkaConsumer::KafkaConsumer(World& home, const KafkaSetup& setup, History& read)
    : KafkaFetcher{home, setup, read} {
  tasks_.spawn(run());
}

void KafkaConsumer::surprise() {
  wants_to_seek_ = true;
  if (one_in(2)) KafkaFetcher::surprise();
}

bool KafkaConsumer::idle() const {
  for (std::int32_t index = 0; std::cmp_less(index, History::most_partitions); ++index) {
    if (!has_caught_up(index)) return false;
  }
  return true;
}

Async<> KafkaConsumer::step() {
  if (one_in(8)) co_await learn_partitions();
  for (std::int32_t index = 0; std::cmp_less(index, partitions); ++index)
    places.try_emplace(index, 0);
  if (std::exchange(wants_to_seek_, false)) co_await seek();
  co_await fetch();
}

Async<> KafkaConsumer::seek() {
  const auto partition = static_cast<std::int32_t>(below(partitions));
  if (one_in(2)) {
    places[partition] = below(places[partition] + 1);
    co_return;
  }
  const Offset end_before = known_end(partition);
  const std::int64_t time = one_in(2) ? latest : kafka::to_milliseconds(wall_time() - up_to(5s));
  const auto found = co_await list_offset(partition, time);
  if (!found) co_return;
  if (time == latest) {
    expect(std::cmp_greater_equal(found->offset, end_before),
           "records were lost: a Kafka client is told that {} ends too soon", topic_name());
  } else if (found->offset >= 0) {
    expect(found->time >= time, "a Kafka client's search by time finds an earlier record");
  }
  if (found->offset >= 0) places[partition] = found->offset;
}

}  // namespace runnel::sim
