// The Kafka gateway, with other requests placed exactly.
#include "gateway/kafka/wire/record_messages.h"
#include "tests/sim/kafka_connection.h"
#include "tests/sim/kafka_host.h"
#include "tests/sim/scripted_fixture.h"

namespace runnel::sim {
namespace {

/// Fetches once, from the first partition of a topic.
class OneFetch final : public Actor {
 public:
  OneFetch(World& home, const std::string& topic, std::int64_t offset)
      : Actor{home, OnAnotherHost{}}, request_{.max_bytes = 1_MiB, .topics = {{topic}}} {
    request_.topics[0].partitions.push_back({.offset = offset, .max_bytes = 1_MiB});
    tasks_.spawn(fetch());
  }

  std::optional<kafka::Fetch::Outcome> outcome;

 private:
  bool act() override { return false; }
  Async<> fetch() {
    co_await gateway_.open(KafkaSetup::port_of(0));
    const auto reply = co_await gateway_.ask(request_, 10s, kafka::Fetch::api.last);
    outcome = reply.topics.at(0).partitions.at(0);
  }

  kafka::Fetch request_;
  KafkaConnection gateway_{*this, [] {}};
  ActorTasks tasks_{world.machine, *this};
};

using ScriptedKafka = Scripted;

// To take a consumer over a hole at the end, the gateway reads the records before its position.
TEST_F(ScriptedKafka, DeletingWhatAConsumerHasPassedNeverPutsItOutOfRange) {
  constexpr std::int64_t records = 3;
  ASSERT_TRUE(machine.start_broker());
  std::vector<History*> topics;
  for (int number = 0; number < 60; ++number) {
    history = &add_topic(fmt::format("t{}", number), {.durability = Durability::buffered});
    topics.push_back(history);
    new_writer();
    write(records);
    machine.run_for(3s);
    // A buffered topic that has a writer skips some offsets after a power loss.
    ASSERT_NO_FATAL_FAILURE(power_cycle());
  }
  const KafkaSetup setup{.is_short_of_memory = false, .takes_anonymous_clients = true};
  const KafkaHost host{world, setup, 0};
  ClientProcess cleaner{machine, ClientProcess::AsAdministrator{}};
  machine.run_for(1s);
  for (int delay = 0; const History* const topic : topics) {
    const OneFetch consumer{world, topic->topic.info.name, records};
    machine.run_until([steps = delay++]() mutable { return steps-- <= 0; });
    machine
        .request<wire::DoneT>(cleaner,
                              wire::CleanTopicT{.topic = topic->topic.key, .starts = {records}})
        .value();
    ASSERT_TRUE(machine.run_until([&] { return consumer.outcome.has_value(); }));
    ASSERT_EQ(consumer.outcome->error, kafka::Code::none) << "after " << delay << " steps";
    EXPECT_GT(consumer.outcome->end_offset, records);
  }
}

TEST_F(ScriptedKafka, GatewayThatStopsStillFreesItsCacheForTheLastFetches) {
  constexpr int topics = 90;
  constexpr int small_records = 4;
  ASSERT_TRUE(machine.start_broker());
  for (int number = 0; number < topics; ++number) {
    history = &add_topic(fmt::format("t{}", number));
    new_writer();
    // A writer's first record is large, and its next ones are small.
    for (int record = 0; record <= small_records; ++record) write(1);
  }
  const KafkaSetup setup{.is_short_of_memory = true, .takes_anonymous_clients = true};
  KafkaHost host{world, setup, 0};
  machine.run_for(1s);
  // The cache keeps what these fetch, until too little memory is left for another.
  for (int number = 0;; ++number) {
    ASSERT_LT(number, topics * small_records);
    const OneFetch consumer{world, fmt::format("t{}", number % topics),
                            small_records - number / topics};
    ASSERT_TRUE(machine.run_until([&] { return consumer.outcome.has_value(); }));
    if (consumer.outcome->error != kafka::Code::none) break;
  }
  const OneFetch last{world, "t0", 0};
  machine.run_for(100ms);
  ASSERT_FALSE(last.outcome);
  host.stop();
  ASSERT_TRUE(machine.run_until([&] { return last.outcome.has_value(); }, 9s));
  EXPECT_EQ(last.outcome->error, kafka::Code::none);
}

}  // namespace
}  // namespace runnel::sim
