// Single faults, placed exactly, on the simulated machine.
#include <gmock/gmock.h>

#include "stream/base/rare_path.h"
#include "tests/sim/scenario.h"
#include "tests/sim/scripted_fixture.h"

namespace runnel::sim {
namespace {

TEST(Simulation, OneSeedReplaysExactly) {
  const std::size_t first = run_scenario(7);
  EXPECT_NE(run_scenario(8), first);
  EXPECT_EQ(run_scenario(7), first);
}

TEST(Simulation, SeedWithAKafkaGroupReplaysExactly) {
  const auto& refusals = rare_path_named<"simulation: a Kafka member's position is refused">.runs;
  const std::uint64_t before = refusals;
  std::uint64_t seed = 0;
  std::size_t outcome = 0;
  while (refusals == before) outcome = run_scenario(++seed);
  EXPECT_EQ(run_scenario(seed), outcome);
}

TEST_F(Scripted, DurableCommitSyncsDataAndCatalogOnceEach) {
  start();
  write(1);
  std::vector<std::string> synced;
  machine.storage.fails_sync = [&](const Inode& file) {
    return synced.emplace_back(is_log(file) ? "log" : "data"), false;
  };
  write(1);
  machine.run_for(10s);
  EXPECT_THAT(synced, testing::ElementsAre("data", "log"));
}

TEST_F(Scripted, BufferedCommitWaitsForNoSyncAndIsSyncedSoonAfter) {
  start({.durability = Durability::buffered});
  write(1);
  machine.run_for(1s);
  int syncs = 0;
  machine.storage.fails_sync = [&](const Inode&) { return ++syncs, false; };
  write(1);
  EXPECT_EQ(syncs, 0);
  machine.kill(*writer->life);
  machine.run_for(1s);
  history->synced(history->promised());
  power_cycle();
  EXPECT_EQ(audit(), 2);
}

TEST_F(Scripted, Fault3_PowerIsLostRightAfterAnAckARollAndANewTopic) {
  start({.segment_bytes = 4_KiB});
  for (std::uint64_t round = 1; round <= 12; ++round) {
    write(round * 3);
    power_cycle();
    ASSERT_EQ(audit(), round * (round + 1) * 3 / 2);
    machine.create_topic("new", {}).value();
    power_cycle();
    const std::uint64_t key =
        machine.request<wire::TopicStateT>(wire::DescribeTopicT{.name = "new"}).value().key;
    machine.request(wire::DeleteTopicT{.topic = key}).value();
    new_writer();
  }
}

TEST_F(Scripted, Fault3_PowerIsLostRightAfterAPositionIsStored) {
  start();
  for (Offset total = 1; total <= 10; ++total) {
    write(1);
    const ReaderActor member{world, *history, {.group = "g", .until = Until::never}};
    ASSERT_TRUE(machine.run_until(
        [&] { return !member.states().empty() && member.states()[0]->progress.stored == total; }));
    power_cycle();
    EXPECT_EQ(machine.request<wire::GroupT>(wire::DescribeGroupT{.name = "g"})
                  .value()
                  .topics[0]
                  ->positions[0],
              total);
    new_writer();
  }
}

TEST_F(Scripted, Fault4_PositionIsNotConfirmedByASyncThatFailed) {
  start();
  write(1);
  const ReaderActor member{world, *history, {.group = "g", .until = Until::never}};
  ASSERT_TRUE(machine.run_until([&] { return !member.states().empty(); }));
  int failures = 0;
  machine.storage.fails_sync = [&](const Inode& file) { return is_log(file) && failures++ == 0; };
  ASSERT_TRUE(machine.run_until(
      [&] { return !member.states().empty() && member.states()[0]->progress.stored == 1; }));
  EXPECT_GT(failures, 1);
  power_cycle();
  const auto group = machine.request<wire::GroupT>(wire::DescribeGroupT{.name = "g"})
                         .value()
                         .topics.at(0)
                         ->positions;
  EXPECT_THAT(group, testing::ElementsAre(1));
}

TEST_F(Scripted, RelayedWriterOfABufferedTopicOutlivesTheBrokersPowerLoss) {
  machine.relays = [] { return true; };
  start({.durability = Durability::buffered});
  for (int round = 0; round < 40; ++round) {
    writer->write(3);
    machine.run_for(up_to(20ms));
    power_cycle();
    write(1);
  }
  EXPECT_THAT(writer->errors, testing::IsEmpty());
  EXPECT_GT(audit(), 0);
}

TEST_F(Scripted, OnASharedFileSystemABufferedWriterSyncsBeforeItNotifies) {
  machine.shared_file_system = true;
  start({.durability = Durability::buffered});
  write(5);
  const Inode& file = *only_segment();
  EXPECT_EQ(file.durable, file.cached);
}

TEST_F(Scripted, OnASharedFileSystemLateBytesAreAwaitedForABoundedTime) {
  machine.shared_file_system = true;
  start();
  write(3);
  std::string& visible = only_segment()->cached;
  const std::string whole = visible;
  for (const std::string& early :
       {whole.substr(0, 330), std::string(whole.size(), '\0'), std::string(whole.size(), 'x')}) {
    visible = early;
    const ReaderActor reader{world, *history, {.until = Until::never}};
    machine.run_for(8s);
    visible = whole;
    EXPECT_TRUE(machine.run_until([&] { return reader.values.size() == 3; }, 1s));
  }
  visible.back() ^= 1;
  const ReaderActor reader{world, *history, {.until = Until::never}};
  machine.run_for(9s);
  EXPECT_THAT([&] { machine.run_for(2s); },
              testing::ThrowsMessage<Violation>(testing::HasSubstr("cannot read offsets")));
}

TEST(Connections, WithdrawnRequestIsNotResent) {
  Machine machine{1};
  ASSERT_TRUE(machine.start_broker());
  ClientProcess client{machine};
  client.connection.open();
  ASSERT_TRUE(machine.run_until([&] { return client.connection.connected(); }));
  machine.network.cut(true);
  for (const std::string name : {"withdrawn", "resent"}) {
    wire::CreateTopicT create;
    create.name = name;
    create.settings = to_wire(TopicSettings{});
    const auto request =
        client.connection.call<wire::TopicStateT>(std::move(create), [](const auto&) {});
    if (name == "withdrawn") client.connection.withdraw(request);
  }
  machine.run_for(1s);
  const wire::TopicPageT page = machine.request<wire::TopicPageT>(wire::ListTopicsT{}).value();
  ASSERT_EQ(page.topics.size(), 1);
  EXPECT_EQ(page.topics[0]->name, "resent");
}

TEST_F(Scripted, Fault4_FileIsNeverSyncedAgainAfterOneFailure) {
  start();
  write(1);
  const Inode* failed = nullptr;
  machine.storage.fails_sync = [&](const Inode& file) {
    EXPECT_NE(&file, failed);
    if (failed != nullptr || !is_segment(file)) return false;
    failed = &file;
    return true;
  };
  write(5);
  ASSERT_THAT(writer->errors, testing::Not(testing::IsEmpty()));
  EXPECT_THAT(writer->errors[0].what(), testing::HasSubstr("cannot sync"));
  EXPECT_EQ(segments().size(), 2);
  power_cycle();
  EXPECT_EQ(audit(), 6);
}

TEST_F(Scripted, Fault4_CommitsAfterAFailedCatalogSyncSurvive) {
  start();
  write(1);
  machine.storage.fails_sync = [&, failed = false](const Inode& file) mutable {
    return is_log(file) && !std::exchange(failed, true);
  };
  write(1);
  ASSERT_THAT(writer->errors, testing::Not(testing::IsEmpty()));
  EXPECT_EQ(writer->errors[0].outcome(), Outcome::unknown);
  write(3);
  power_cycle();
  EXPECT_EQ(audit(), 5);
}

TEST_F(Scripted, Fault5_ReadOnlyDiskCanStillBeReadAndWritingResumes) {
  start();
  write(40);
  machine.storage.read_only = true;
  writer->write(1);
  // Long enough for the writer to try again, and for merging to be due.
  machine.run_for(40s);
  EXPECT_THAT(writer->errors.at(0).what(), testing::HasSubstr("Read-only file system"));
  EXPECT_EQ(audit(), 40);
  machine.storage.read_only = false;
  write(0);
  EXPECT_EQ(audit(), 41);
}

TEST_F(Scripted, Fault6_CrashAtEachStepOfARollADeletionAndRecovery) {
  machine.thresholds.lost_writer_memory = 30s;
  start({.segment_bytes = 4_KiB, .retain_bytes = 2_KiB});
  for (int step = 0; step < 300; ++step) {
    writer->write(30);
    for (const int changes : {step, step % 20}) {
      machine.storage.before_change = [this, left = std::make_shared<int>(changes)] {
        if ((*left)-- == 0) machine.lose_power();
      };
      if (!machine.broker_runs()) std::ignore = machine.start_broker();
      machine.run_until([&] { return !machine.broker_runs(); }, 1s);
    }
    machine.storage.before_change = nullptr;
    power_cycle();
    audit();
    new_writer();
  }
  machine.request(wire::CleanTopicT{.topic = history->topic.key}).value();
  // The broker keeps a dead writer's empty segments for as long as that writer could come back.
  EXPECT_TRUE(machine.run_until([&] { return segments().empty(); }));
}

TEST_F(Scripted, Fault8_OffsetsThatReadersSawAreNotGivenOutAgain) {
  start({.durability = Durability::buffered});
  write(1);
  world.put_unsynced_at_risk();
  machine.storage.fails_sync = is_segment;  // So that the records are sure to be lost.
  write(9);
  const std::size_t seen = audit();
  machine.run_for(1s);
  machine.storage.fails_sync = nullptr;
  power_cycle();
  new_writer();
  write(1);

  const auto all = read_to_the_end(world, *history);
  EXPECT_THAT(all->gaps, testing::Not(testing::IsEmpty()));
  EXPECT_LT(all->values.size(), seen);
  ReaderActor resumed{world, *history, {.from = From::offset(seen), .until = Until::current_end}};
  ASSERT_TRUE(machine.run_until([&] { return resumed.ended(); }));
  EXPECT_THAT(resumed.values,
              testing::ElementsAre(testing::Pair(testing::_, history->value_of(1, 0))));
}

TEST_F(Scripted, Fault8_FailedSyncPutsInDoubtAMandatedFlushThatTheBrokerHadNotHeardOf) {
  ASSERT_TRUE(machine.start_broker());
  history = &add_topic("t", {.durability = Durability::buffered});
  writer.emplace(world, *history, WriterOptions{.flush_bytes = 1, .exclusive = true});
  write(3);
  ASSERT_TRUE(machine.run_until([&] { return has_mandate(); }));
  machine.run_for(1s);
  bool is_syncing = false;
  machine.storage.sync_delay = [&](const Inode& file) {
    is_syncing = is_syncing || is_segment(file);
    return is_segment(file) ? 1s : 0s;
  };
  machine.storage.fails_sync = is_segment;
  write(1);
  ASSERT_TRUE(machine.run_until([&] { return is_syncing; }));
  const std::string before = only_segment()->cached;
  writer->write(1);
  ASSERT_TRUE(machine.run_until([&] { return only_segment()->cached != before; }));
  machine.kill(*writer->life);
  world.put_unsynced_at_risk();
  ASSERT_TRUE(machine.run_until([&] { return only_segment()->failed_syncs > 0; }));
  machine.storage.fails_sync = nullptr;
  machine.storage.sync_delay = nullptr;
  machine.run_for(5s);
  power_cycle();
  EXPECT_LT(audit(), 5);
}

TEST_F(Scripted, Fault9_NothingPastAFailedWriteIsAnnounced) {
  start();
  write(1);
  for (int round = 1; round <= 20; ++round) {
    machine.storage.fails_write = [writes = 0](const Inode& file) mutable {
      return is_segment(file) && ++writes == 2;
    };
    write(3);
    ASSERT_EQ(audit(), 1 + 3 * round);
  }
  EXPECT_GE(segments().size(), 21);
}

TEST_F(Scripted, Fault13_AnswerToANotificationIsLost) {
  start();
  write(1);
  machine.network.lose_answers(true);
  writer->write(3);
  machine.run_for(1s);
  EXPECT_EQ(writer->committed(), 1);
  EXPECT_EQ(audit(), 4);
  write(1);
  EXPECT_EQ(audit(), 5);
}

TEST_F(Scripted, Fault13_AtomicCommitStaysUnknownWhileTheBrokerTurnsEveryoneAway) {
  start();
  ClientProcess client{machine};
  const producer::WriterIdentity identity{history->topic};
  client.connection.call(identity.request<wire::RegisterProducerT>(), [](const auto&) {});
  const auto atomic = producer::AtomicCommitter::start(client.connection, {identity}, {});
  std::optional<producer::AtomicCommitter::Verdict> verdict;
  const auto note = [&](const auto& given) { verdict = given; };
  const auto next_verdict = [&] {
    machine.run_until([&] { return verdict.has_value(); });
    return std::exchange(verdict, std::nullopt).value();
  };
  const auto commit_a_record = [&] {
    const auto pool = std::make_shared<BufferPool>(0);
    const auto flush = std::make_shared<producer::Flush>(pool->take(0), Timestamp{});
    format::encode_record(flush->extend(8), {});
    flush->accept_record(0, 8);
    flush->pack(*pool);
    atomic->commit({flush}, {}, note);
  };
  commit_a_record();
  ASSERT_FALSE(next_verdict().failure);

  machine.network.lose_answers(true);
  commit_a_record();
  machine.run_for(200ms);
  machine.kill(machine.broker_life());
  Process full{machine};
  full.listen({}, [](const std::shared_ptr<Socket>& socket) {
    socket->send(std::string{wire::preamble} +
                 wire::encode(0, wire::wrap(to_wire(Error{ErrorCode::disk_full, "full"}))));
  });
  EXPECT_TRUE(next_verdict().is_pending());
  atomic->retry(note);
  ASSERT_TRUE(next_verdict().is_pending());
  ASSERT_TRUE(machine.start_broker());
  atomic->retry(note);
  EXPECT_FALSE(next_verdict().failure);
  EXPECT_EQ(
      machine.request<wire::TopicStateT>(wire::DescribeTopicT{.name = "t"}).value().end_offsets[0],
      2);
}

TEST_F(Scripted, BugFailsItsRequestAndTheBrokerGoesOn) {
  start();
  // The first change that a writer asks for is the topic's folder.
  machine.run_for(1s);
  bool has_thrown = false;
  machine.storage.before_change = [&has_thrown] {
    if (!std::exchange(has_thrown, true)) throw std::out_of_range{"map::at"};
  };
  world.always_excused.insert(ErrorCode::internal);
  writer->write(1);
  EXPECT_THAT([&] { machine.run_for(1s); },
              testing::ThrowsMessage<Violation>(testing::HasSubstr("a bug in Runnel: map::at")));
  machine.storage.before_change = nullptr;
  new_writer();
  write(10);
  EXPECT_GE(audit(), 10);
}

}  // namespace
}  // namespace runnel::sim
