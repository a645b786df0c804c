// Two features, or a feature and a fault, placed so that they meet.
#include "tests/sim/scripted_fixture.h"

namespace runnel::sim {
namespace {

using Meeting = Scripted;
using testing::HasSubstr;

void register_writers(ClientProcess& client, AtomicSession& session,
                      std::initializer_list<const History*> topics) {
  for (const History* topic : topics) {
    const producer::WriterIdentity identity{topic->topic};
    client.connection.call(identity.request<wire::RegisterProducerT>(), [](const auto&) {});
    session.registered(identity);
  }
}

TEST_F(Meeting, AtomicCommitIsReportedStoredWhenItsAnswerIsLostAndATopicDeleted) {
  start();
  History& other = add_topic("other");
  ClientProcess client{machine};
  AtomicSession session{client, 2, [](const Error&) {}};
  register_writers(client, session, {history, &other});
  std::vector<bool> failed;
  const auto commit = [&](std::size_t topics) {
    ASSERT_TRUE(machine.run_until([&] { return session.ready(); }));
    for (std::size_t index = 0; index < topics; ++index) session.write(index, 0, {.value = "v"});
    session.commit({}, [&](const Result<>& result) { failed.push_back(!result); });
    machine.run_for(300ms);
  };
  commit(2);
  machine.network.lose_answers(true);
  commit(2);
  machine.request(wire::DeleteTopicT{.topic = other.topic.key}).value();
  commit(1);
  commit(2);
  EXPECT_THAT(failed, testing::ElementsAre(false, false, false, true));
  EXPECT_EQ(state().records(), 3);
}

TEST_F(Meeting, CommitGoesAheadOfAnAnswerOnlyIfItSharesATopicWithTheOneBefore) {
  start();
  History& other = add_topic("other");
  ClientProcess client{machine};
  AtomicSession session{client, 2, [](const Error&) {}};
  register_writers(client, session, {history, &other});
  const auto commit = [&](std::size_t topic) {
    session.write(topic, 0, {.value = "v"});
    session.commit({}, [](const Result<>& result) { EXPECT_TRUE(result); });
  };
  const auto records = [&] {
    return std::pair{state().records(), describe(world, other).records()};
  };
  const auto settle = [&] { return machine.run_until([&] { return session.ready(); }); };
  commit(0);
  commit(1);
  ASSERT_TRUE(settle());

  // The broker takes the first two, but their answers are lost. Nothing would keep it from taking
  // the third after refusing them.
  machine.network.lose_answers(true);
  for (const std::size_t topic : {0, 0, 1}) commit(topic);
  machine.run_for(200ms);
  EXPECT_THAT(records(), testing::Pair(3, 1));
  ASSERT_TRUE(settle());
  EXPECT_THAT(records(), testing::Pair(3, 2));
}

TEST_F(Meeting, OneSearchFindsPartitionsThatLieManyScansApart) {
  machine.thresholds.flushes_per_checkpoint = 8;
  machine.thresholds.flushes_per_scan = 3;
  start({.partitions = 4});
  write(200);
  const TopicInfo topic = state();
  const auto end_of = [&](std::uint32_t partition) {
    return topic.partitions[partition].end_offset;
  };
  wire::FindBatchesT request{
      .topic = history->topic.key,
      .cursors = {{end_of(3) - 1, 3, 0, 5}, {0, 0, 0, 2}, {1, 1, 0, 1}, {end_of(2), 2, 0, 5}}};
  std::map<std::uint32_t, std::vector<Offset>> found;
  auto answer = machine.request<wire::NotificationsT>(request);
  for (const wire::Notification& item : answer.value().items)
    found[item.extent().partition()].push_back(item.first_offset());
  EXPECT_THAT(found[0], testing::AnyOf(testing::ElementsAre(0), testing::ElementsAre(0, 1)));
  EXPECT_THAT(found[1], testing::ElementsAre(1));
  EXPECT_THAT(found[2], testing::IsEmpty());
  EXPECT_THAT(found[3], testing::ElementsAre(end_of(3) - 1));

  request.cursors.push_back(request.cursors[0]);
  EXPECT_EQ(error_of(machine.request<wire::NotificationsT>(request)).value().code(),
            ErrorCode::limit_exceeded);
}

TEST_F(Meeting, BufferedCommitIsAnsweredAndReadWhileADurableOneIsBeingSynced) {
  start();
  write(1);
  History& quick = add_topic("quick", {.durability = Durability::buffered});
  WriterActor quick_writer{world, quick, {.flush_bytes = 1}};
  const ReaderActor quick_reader{world, quick, {.until = Until::never}};
  const ReaderActor durable_reader{world, *history, {.until = Until::never}};
  quick_writer.write(1);
  machine.run_for(1s);

  machine.storage.sync_delay = [this](const Inode& file) { return is_log(file) ? 5s : 0s; };
  writer->write(1);
  machine.run_for(300ms);
  quick_writer.write(1);
  machine.run_for(600ms);
  EXPECT_EQ(quick_writer.committed(), 2);
  EXPECT_EQ(quick_reader.values.size(), 2);
  EXPECT_EQ(writer->committed(), 1);
  EXPECT_EQ(durable_reader.values.size(), 1);
  write(0);
  EXPECT_EQ(writer->committed(), 2);
}

TEST_F(Meeting, FlushThatTheBrokerFindsBeforeItsMandateHolderHasSyncedItOutlivesAPowerLoss) {
  start();
  for (Offset end = 0; end < 40;) {
    writer.emplace(world, *history, WriterOptions{.flush_bytes = 1, .take_over = true});
    for (; state().records() == end || !has_mandate(); machine.run_for(100ms)) write(1);
    end = state().records();
    machine.storage.sync_delay = [](const Inode& file) { return is_segment(file) ? 5s : 0s; };
    writer->write(1);
    machine.run_for(300ms);
    ASSERT_EQ(state().records(), ++end);
    machine.storage.sync_delay = nullptr;
    power_cycle();
    ASSERT_EQ(audit(), end);
  }
}

TEST_F(Meeting, MandateThatCannotBeEndedHoldsUpOnlyItsTopic) {
  start();
  writer.emplace(world, *history, WriterOptions{.flush_bytes = 1, .take_over = true});
  for (; !has_mandate(); machine.run_for(100ms)) write(1);
  write(1);
  machine.storage.is_stuck = [](const std::string& path) { return path.ends_with(".lease"); };
  machine.kill(*writer->life);
  machine.run_for(10s);
  restart();
  WriterActor bystander{world, add_topic("other"), {}};
  bystander.write(3);
  EXPECT_TRUE(machine.run_until([&] { return bystander.idle(); }));
  const auto take_over = [this] {
    return machine.request(
        producer::WriterIdentity{history->topic}.registration({.take_over = true}));
  };
  EXPECT_THAT(error_of(take_over()).value().what(), HasSubstr("cannot remove"));
  machine.storage.is_stuck = nullptr;
  EXPECT_TRUE(take_over());
  EXPECT_EQ(audit(), writer->committed());
}

TEST_F(Meeting, WriterLearnsOfItsLastCommitAfterItsTopicIsDeleted) {
  start();
  write(1);
  machine.network.lose_answers(true);
  writer->write(1);
  machine.run_for(300ms);
  history->doomed = true;
  machine.request(wire::DeleteTopicT{.topic = history->topic.key}).value();
  restart();
  write(0);
  EXPECT_EQ(writer->committed(), 2);
}

TEST_F(Meeting, RetentionKeepsTheOffsetsThatAPowerLossSkipped) {
  start({.partitions = 7, .durability = Durability::buffered});
  write(1);
  power_cycle();
  const TopicInfo after_loss = state();
  new_writer();
  write(3);
  alter({.retain_bytes = 1});
  machine.run_for(1s);
  restart();
  EXPECT_EQ(audit_topic(world, *history, true), 1);
  for (const PartitionInfo& partition : state().partitions)
    EXPECT_GE(partition.first_offset, after_loss.partitions[partition.index].end_offset);
}

TEST_F(Meeting, OffsetsAreNotGivenOutAgainAfterARemount) {
  start({.durability = Durability::buffered});
  for (int round = 0; round < 30; ++round) {
    write(5);
    const Offset end = state().partitions[0].end_offset;
    machine.lose_volume();
    world.put_unsynced_at_risk();
    ASSERT_TRUE(machine.start_broker());
    ASSERT_GE(state().partitions[0].end_offset, end);
    new_writer();
  }
  EXPECT_LT(audit(), 150);
}

TEST_F(Meeting, KillOfTheBrokerSkipsNoOffsetOfABufferedTopic) {
  start({.durability = Durability::buffered});
  for (int round = 0; round < 5; ++round) {
    write(5);
    machine.kill(machine.broker_life());
    ASSERT_TRUE(machine.start_broker());
  }
  EXPECT_EQ(audit(), 25);
  EXPECT_EQ(state().partitions[0].end_offset, 25);
}

TEST_F(Meeting, WriterWithClaimsWaitsForABrokerThatIsPaused) {
  start();
  writer.emplace(world, *history, WriterOptions{.flush_interval = 1ms}, true);
  write(1);
  machine.broker_life().paused_until = machine.scheduler.now() + 1s;
  write(300);
  EXPECT_THAT(writer->errors, testing::IsEmpty());
  EXPECT_EQ(audit(), 301);
}

TEST_F(Meeting, OldestDeadWriterMakesRoomForANewOne) {
  machine.thresholds.writers = 3;
  start();
  for (int round = 0; round < 10; ++round) {
    write(1);
    machine.kill(*writer->life);
    machine.run_for(2 * Machine::session_timeout);
    new_writer();
  }
  EXPECT_EQ(audit(), 10);
}

TEST_F(Meeting, FileThatAForgottenWriterMakesLateDoesNotStopTheNextStart) {
  start({.segment_bytes = 4_KiB});
  write(30);
  const std::string late = segments().at(0);
  machine.request(wire::CleanTopicT{.topic = history->topic.key}).value();
  ASSERT_TRUE(machine.run_until([&] { return segments().empty(); }));
  machine.run_for(1s);
  Process{machine}.disk().create(late);
  restart();
  EXPECT_THAT(segments(), testing::IsEmpty());
}

TEST_F(Meeting, FileThatCannotBeUnlinkedHoldsUpNoOther) {
  start({.segment_bytes = 4_KiB});
  write(100);
  const std::string stuck = segments().at(1);
  ASSERT_GT(segments().size(), 4);
  machine.storage.is_stuck = [&](const std::string& path) { return path == stuck; };
  machine.request(wire::CleanTopicT{.topic = history->topic.key}).value();
  machine.run_for(1s);
  EXPECT_THAT(segments(), testing::ElementsAre(stuck));
  machine.storage.is_stuck = nullptr;
  EXPECT_TRUE(machine.run_until([&] { return segments().empty(); }));
}

TEST_F(Meeting, MemberThatLeftBeforeItsAnswerCameStaysAwayAfterAReconnect) {
  start();
  ClientProcess member{machine};
  const auto fetcher = consumer::Fetcher::start(member, member.connection, {.group = "g"},
                                                consumer::Fetcher::Mode::read_files);
  member.connection.open();
  ASSERT_TRUE(machine.run_until([&] { return member.connection.connected(); }));
  machine.network.lose_answers(true);
  fetcher->subscribe(history->topic, From::start(), [](const auto&) {});
  fetcher->unsubscribe([](const auto&) { return true; }, [](const auto&) {});
  machine.run_for(10ms);
  machine.network.cut(true);
  machine.run_for(2s);
  ASSERT_TRUE(member.connection.connected());
  EXPECT_EQ(machine.request<wire::GroupT>(wire::DescribeGroupT{.name = "g"}).value().members, 0);
}

TEST_F(Meeting, ColdBatchIsReadPastARingThatIsScribbledOver) {
  machine.cold_cache_bytes = 16_MiB;
  // Nothing is merged, so each batch keeps its place.
  machine.thresholds.merged_batch_bytes = machine.thresholds.bytes_per_rewrite = 1;
  machine.io_thresholds = {
      .large_flush_bytes = 1, .ring_worthy_bytes = 1, .ring_period = 1h, .ring_bytes = 1_MiB};
  start();
  std::deque<WriterActor> writers;
  // Several times, since chance decides whether there is a ring and where the garbage falls.
  for (int round = 0; round < 10; ++round) {
    machine.relays = [] { return false; };
    history = &add_topic(std::to_string(round), {.cold_after = 2s});
    WriterActor& direct = writers.emplace_back(world, *history, WriterOptions{.flush_bytes = 1});
    direct.write(10);
    ASSERT_TRUE(machine.run_until([&] { return direct.idle(); }));
    // So the relay gets to know the ring, which outlives the file.
    machine.relays = [] { return true; };
    EXPECT_EQ(audit(), 10);
    ASSERT_TRUE(machine.run_until([&] { return state().cold_bytes == state().bytes; }));
    machine.run_for(1s);
    machine.memory.scribble();
    EXPECT_EQ(audit(), 10);
  }
}

class DamagedHistory : public Scripted {
 protected:
  void SetUp() override {
    world.always_excused.insert(ErrorCode::damaged);
    machine.thresholds.flushes_per_checkpoint = 8;
    start();
    write(300);
    auto found = machine.request<wire::NotificationsT>(
        wire::FindBatchesT{.topic = history->topic.key, .offset = 1, .count = 1});
    const format::Extent second = from_wire(found.value().items.at(0).extent());
    ASSERT_TRUE(machine.stop_broker());
    damaged_at_ = catalog().cached.find({reinterpret_cast<const char*>(&second), sizeof second});
    ASSERT_NE(damaged_at_, std::string::npos);
    flip_a_bit_and_start();
  }
  Inode& catalog() { return *machine.storage.find("/data/catalog.db"); }
  void flip_a_bit_and_start() {
    catalog().durable[damaged_at_] = catalog().cached[damaged_at_] ^= 1;
    ASSERT_TRUE(machine.start_broker());
  }
  wire::StatsT stats() {
    return std::move(machine.request<wire::StatsT>(wire::GetStatsT{}).value());
  }

 private:
  std::size_t damaged_at_ = 0;
};

TEST_F(DamagedHistory, ReaderIsToldAndMaySkipItAndOthersGoOn) {
  const auto refused = read_to_the_end(world, *history);
  EXPECT_THAT(refused->errors.at(0).what(), HasSubstr("catalog is damaged"));
  const auto skipping = read_to_the_end(world, *history, {.skip_damage = true});
  EXPECT_EQ(skipping->values.size(), 300 - skipping->gaps.back().end_offset);
  EXPECT_GT(skipping->values.size(), 250);
  write(5);
  EXPECT_THAT(stats().trouble, HasSubstr("catalog"));
  EXPECT_EQ(stats().catalog_failures, 0);
}

TEST_F(DamagedHistory, RetentionGetsPastIt) {
  alter({.retain_bytes = 4_KiB});
  machine.run_for(5s);
  EXPECT_THAT(audit(), testing::AllOf(testing::Gt(0), testing::Lt(40)));
  EXPECT_EQ(stats().catalog_failures, 0);
}

TEST_F(DamagedHistory, FlushesThatArePrunedAfterAnUploadAreNotTakenOffTheColdBytesTwice) {
  machine.cold_cache_bytes = 16_MiB;
  // Nothing is merged, so the object has the deleted flushes too.
  machine.thresholds.merged_batch_bytes = machine.thresholds.bytes_per_rewrite = 1;
  restart();
  alter({.retain_bytes = 32_KiB});
  machine.run_for(5s);
  ASSERT_GT(state().partitions[0].first_offset, 0);
  alter({.cold_after = 1ms});
  ASSERT_TRUE(machine.run_until([&] { return state().cold_bytes == state().bytes; }));
  // The damage has kept the rows of those flushes until now.
  ASSERT_TRUE(machine.stop_broker());
  flip_a_bit_and_start();
  machine.run_for(5s);
  EXPECT_EQ(state().cold_bytes, state().bytes);
}

}  // namespace
}  // namespace runnel::sim
