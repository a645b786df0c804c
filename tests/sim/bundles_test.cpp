// The real async::Producer, with calls that overlap and carry tags.
#include "async/producer.h"
#include "tests/sim/scripted_fixture.h"

namespace runnel::sim {
namespace {

using producer::RecordTag;

class Bundles : public Scripted {
 protected:
  using Stored = Result<std::vector<RecordPosition>>;

  void SetUp() override {
    ASSERT_TRUE(machine.start_broker());
    topic = from_wire(machine.create_topic("t", {.partitions = 2}).value());
    client.emplace(machine, ClientProcess::AsAdministrator{});
    admin.emplace(client->connection);
    shared.emplace(client->connection, *admin);
    tasks.emplace(*client);
  }

  /// Starts a call with one record for each of `partitions`. Its result goes to `results`.
  void begin(const std::vector<std::uint32_t>& partitions, std::vector<RecordTag> tags = {}) {
    std::vector<Record> records;
    records.reserve(partitions.size());
    for (const std::uint32_t partition : partitions)
      records.push_back({.value = "v", .partition = partition});
    tasks->spawn(call(std::move(records), std::move(tags), results.emplace_back()));
  }
  Async<> call(std::vector<Record> records, std::vector<RecordTag> tags,
               std::optional<Stored>& result) {
    try {
      std::vector<RecordPosition> positions =
          co_await shared->produce_together(topic, records, std::move(tags));
      result = std::move(positions);
    } catch (const Error& error) {
      result = tl::unexpected{error};
    }
  }
  void settle() {
    ASSERT_TRUE(machine.run_until(
        [&] { return std::ranges::all_of(results, &std::optional<Stored>::has_value); }));
  }

  Stored& result(std::size_t call) { return results.at(call).value(); }
  Offset offset_of(const std::string& tag) {
    return machine.request<wire::TagsT>(wire::FindTagsT{.topic = topic.key, .names = {tag}})
        .value()
        .tags.at(0)
        ->offset;
  }
  std::vector<Offset> ends() {
    return machine.request<wire::TopicStateT>(wire::DescribeTopicT{.name = "t"})
        .value()
        .end_offsets;
  }
  static RecordTag checked(const std::string& name, const std::string& replaces = "") {
    return {0, {.name = name, .value = "set", .is_checked = true, .replaces = replaces}};
  }

  KnownTopic topic;
  std::optional<ClientProcess> client;
  std::optional<async::Admin> admin;
  std::optional<async::Producer> shared;
  std::deque<std::optional<Stored>> results;
  std::optional<async::TaskGroup> tasks;
};

// A gateway that was cut off may come back with a batch that its successor has stored meanwhile.
TEST_F(Bundles, WriterThatAnotherGatewayHasReplacedSetsNoTagEvenAfterARestart) {
  begin({0}, {{0, {.name = "sequence"}}});
  settle();
  ClientProcess successor{machine, ClientProcess::AsAdministrator{}};
  const producer::WriterIdentity identity{topic};
  machine.request<wire::DoneT>(successor, identity.request<wire::RegisterProducerT>()).value();
  machine.request<wire::TagsT>(successor, identity.request<wire::FindTagsT>()).value();
  ASSERT_TRUE(machine.stop_broker());
  ASSERT_TRUE(machine.start_broker());
  begin({0}, {{0, {.name = "sequence"}}});
  settle();
  EXPECT_TRUE(failed_with(result(1), ErrorCode::closed));
  EXPECT_THAT(ends(), testing::ElementsAre(1, 0));
}

TEST_F(Bundles, TagHasTheOffsetOfItsRecordInASharedCommit) {
  begin({0, 1, 1});
  settle();
  begin({1, 0, 1}, {{2, {.name = "a"}}, {1, {.name = "b"}}});
  begin({0, 1, 0}, {{1, {.name = "c"}}, {2, {.name = "d"}}});
  settle();
  EXPECT_EQ(result(2).value(), (std::vector<RecordPosition>{{0, 2}, {1, 4}, {0, 3}}));
  EXPECT_THAT((std::vector{offset_of("a"), offset_of("b"), offset_of("c"), offset_of("d")}),
              testing::ElementsAre(3, 1, 4, 3));
}

TEST_F(Bundles, RefusalInTheMiddleOfThePipelineFailsOnlyItsOwnCalls) {
  begin({0}, {checked("taken")});
  settle();
  begin({0});
  begin({0, 1}, {checked("taken")});
  begin({0});
  begin({1}, {checked("free")});
  settle();
  ASSERT_FALSE(result(2));
  EXPECT_EQ(result(2).error().code(), ErrorCode::conflict);
  EXPECT_EQ(result(2).error().outcome(), Outcome::failed);
  EXPECT_EQ(result(3).value().at(0).offset, 2);
  EXPECT_EQ(result(4).value().at(0).offset, 0);
  begin({1}, {checked("taken", "set")});
  settle();
  EXPECT_EQ(offset_of("taken"), 1);
  EXPECT_THAT(ends(), testing::ElementsAre(3, 2));
}

TEST_F(Bundles, TagsThatOverflowAMessageGoIntoSeveralCommits) {
  // All have one name, so that the catalog stays small.
  const auto tags = [](std::size_t count) {
    return std::vector(count, RecordTag{0, {.name = "n", .value = std::string(4000, 'x')}});
  };
  begin({0}, tags(2200));
  begin({0}, tags(4400));
  begin({0}, tags(2200));
  begin({0}, {{1, {.name = "past the end"}}});
  settle();
  EXPECT_EQ(error_of(result(1)).value().code(), ErrorCode::limit_exceeded);
  EXPECT_EQ(error_of(result(3)).value().code(), ErrorCode::invalid_argument);
  EXPECT_EQ(offset_of("n"), 1);
  EXPECT_THAT(ends(), testing::ElementsAre(2, 0));
}

TEST_F(Bundles, DeletedTopicIsNotMadeAgain) {
  machine.request(wire::DeleteTopicT{.topic = topic.key}).value();
  begin({0});
  settle();
  EXPECT_EQ(error_of(result(0)).value().code(), ErrorCode::topic_deleted);
  EXPECT_FALSE(machine.request<wire::TopicStateT>(wire::DescribeTopicT{.name = "t"}));
}

}  // namespace
}  // namespace runnel::sim
