// Queues under faults that are placed exactly.
#include "tests/sim/scripted_fixture.h"

namespace runnel::sim {
namespace {

using ScriptedQueue = Scripted;

TEST_F(ScriptedQueue, LetterNeverSaysThatAnUnsyncedOneIsCommitted) {
  start({.durability = Durability::buffered});
  History& items = add_topic("queues/q");
  machine.request<wire::QueueStateT>(wire::OpenQueueT{.queue = "q", .alters = true, .max_tries = 1})
      .value();
  constexpr std::uint64_t rounds = 10;
  constexpr std::uint64_t items_per_round = 3;
  for (std::uint64_t round = 0; round < rounds; ++round) {
    WriterActor adder{world, items, {}};
    adder.write(items_per_round);
    ASSERT_TRUE(machine.run_until([&] { return adder.idle(); }));
    for (const std::int64_t lease_ms : {200, 300, 400})
      machine
          .request<wire::TakenItemsT>(
              wire::TakeItemsT{.queue = "q", .count = 1, .lease_ms = lease_ms})
          .value();
    // While a buffered topic is being written, the catalog is synced in the background.
    new_writer();
    write(1);
    machine.storage.sync_delay = [this](const Inode& file) { return is_log(file) ? 5s : 0s; };
    for (int step = 0; step < 12; ++step, machine.run_for(50ms)) writer->write(1);
    machine.storage.sync_delay = nullptr;
    ASSERT_NO_FATAL_FAILURE(power_cycle());
    machine.run_for(1s);
  }
  EXPECT_EQ(machine.request<wire::QueueStateT>(wire::DescribeQueueT{.queue = "q"}).value().dead,
            rounds * items_per_round);
}

TEST_F(ScriptedQueue, ItemWhoseHolderGoesWhileTheDiskIsReadOnlyIsReadyAfterwards) {
  start();
  WriterActor adder{world, add_topic("queues/q"), {}};
  adder.write(1);
  ASSERT_TRUE(machine.run_until([&] { return adder.idle(); }));
  const auto counts = [&] {
    return machine.request<wire::QueueStateT>(wire::DescribeQueueT{.queue = "q"}).value();
  };
  {
    ClientProcess holder{machine, ClientProcess::AsAdministrator{}};
    machine.request<wire::TakenItemsT>(holder, wire::TakeItemsT{.queue = "q", .count = 1}).value();
    machine.run_for(5s);
    ASSERT_EQ(counts().leased, 1);
    machine.storage.read_only = true;
  }
  machine.run_for(1s);
  machine.storage.read_only = false;
  machine.run_for(60s);
  EXPECT_EQ(counts().ready, 1);
}

TEST_F(ScriptedQueue, RejectionThatIsSentAgainWhileItsLettersAreWrittenGetsOneAnswer) {
  constexpr std::uint32_t items = 200;
  machine.thresholds.letters_per_trip = 1;
  start();
  WriterActor adder{world, add_topic("queues/q"), {}};
  adder.write(items);
  ASSERT_TRUE(machine.run_until([&] { return adder.idle(); }));
  ClientProcess worker{machine, ClientProcess::AsAdministrator{}};
  const wire::TakeItemsT take{.queue = "q", .count = items, .lease_ms = 60'000};
  const wire::SettleItemsT reject{
      .queue = "q",
      .verdict = wire::Verdict::Reject,
      .leases = machine.request<wire::TakenItemsT>(worker, take).value().leases};
  worker.connection.call(reject, [](const auto&) {});
  const auto letters = [&] {
    return machine.request<wire::QueueStateT>(wire::DescribeQueueT{.queue = "q"}).value().dead;
  };
  while (letters() == 0) machine.run_for(1ms);
  // A second answer breaks the protocol, and the client then drops its connection and its holds.
  struct Reconnections : Connection::Observer {
    void on_connected() override { ++count; }
    int count = 0;
  };
  const auto reconnections = std::make_shared<Reconnections>();
  worker.connection.observe(reconnections);
  machine.network.cut(true);
  machine.run_for(20s);
  EXPECT_EQ(letters(), items);
  EXPECT_EQ(reconnections->count, 1);
}

}  // namespace
}  // namespace runnel::sim
