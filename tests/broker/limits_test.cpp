#include <runnel/broker_producer.h>
#include <sys/resource.h>

#include <csignal>
#include <fstream>

#include "tests/support/raw_client.h"
#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

class Limits : public StreamTest {
 protected:
  /// A connection that has been let in.
  [[nodiscard]] RawSocket shake_hands() const {
    return std::move(RawClient{address, read_file(data() / "token")}.socket);
  }
};

TEST_F(Limits, TopicsPartitionsAndGroups) {
  restart_broker({"--max-topics", "2", "--max-groups", "1"});
  EXPECT_TRUE(fails_with(
      ErrorCode::invalid_argument, [&] { admin().create_topic("t", {.partitions = 4097}); },
      "1 to 4096"));
  StreamWriter widest = writer({.partitions = 4096});
  for (std::uint32_t partition = 0; partition < 4096; ++partition)
    widest.write_record({.partition = partition});
  widest.close();
  admin().create_topic("u");
  EXPECT_TRUE(fails_with(
      ErrorCode::limit_exceeded, [&] { admin().create_topic("v"); }, "limit of 2 topics"));
  StreamReader member = reader({.group = "g"});
  EXPECT_TRUE(fails_with(
      ErrorCode::limit_exceeded, [&] { std::ignore = reader({.group = "h"}); },
      "limit of 1 groups"));
  EXPECT_EQ(read_all(member).size(), 4096);
}

TEST_F(Limits, Connections) {
  restart_broker({"--max-connections", "2"});
  StreamWriter out = writer();
  std::optional<Admin> second{address};
  EXPECT_TRUE(complains(runnel({"topic", "list"}), 1, "limit of 2 connections"));
  out.write_record("unharmed");
  out.commit();
  second.reset();
  EXPECT_TRUE(eventually([&] { return runnel({"consume", "t"}).out == "unharmed\n"; }));
}

TEST_F(Limits, Fault25_HugeFrameOrUnfinishedHelloClosesOnlyThatConnection) {
  StreamWriter out = writer();
  const RawSocket silent = RawSocket::connect(address);
  const RawSocket half = RawSocket::connect(address);
  half.send(std::string{wire::preamble} +
            wire::encode(0, wire::wrap(wire::HelloT{})).substr(0, 10));
  const RawSocket huge = shake_hands();
  huge.send(std::string{"\0\0\0\1", 4});
  EXPECT_EQ(huge.receive_until_closed(), "");
  EXPECT_THAT(broker->err(), HasSubstr("over the limit of 16777216"));
  EXPECT_THAT(silent.receive_until_closed(), HasSubstr("did not finish its hello"));
  EXPECT_THAT(half.receive_until_closed(), HasSubstr("did not finish its hello"));
  out.write_record("unharmed");
  out.commit();
}

TEST_F(Limits, EveryMessageWithNoFieldsIsAnsweredAndHarmsNobody) {
  store({"safe"});
  const RawSocket socket = shake_hands();
  wire::Decoder decoder;
  decoder.feed(wire::preamble);
  decoder.trust();
  for (const wire::Body kind : wire::EnumValuesBody()) {
    if (kind == wire::Body::NONE) continue;
    flatbuffers::FlatBufferBuilder builder;
    const flatbuffers::Offset<void> empty{builder.EndTable(builder.StartTable())};
    builder.FinishSizePrefixed(wire::CreateEnvelope(builder, 1, kind, empty));
    socket.send({reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()});
    while (!decoder.next()) {
      const std::string bytes = socket.receive();
      ASSERT_NE(bytes, "") << wire::EnumNameBody(kind);
      decoder.feed(bytes);
    }
  }
  EXPECT_THAT(stored(), ElementsAre("safe"));
}

TEST_F(Limits, ClientThatLeavesTooManyAnswersUnreadHasNoMoreRequestsHandled) {
  admin().create_topic("wide", {.partitions = 4096});
  // Each answer has 64 KiB, and so few requests can all fall into one round.
  const std::string describe = wire::encode(1, wire::wrap(wire::DescribeTopicT{.name = "wide"}));
  std::string requests;
  for (int count = 0; count < 1500; ++count) requests += describe;
  wire::CreateTopicT last;
  last.name = "late";
  const RawSocket deaf = shake_hands();
  requests += wire::encode(2, wire::wrap(std::move(last)));
  std::ignore = ::send(deaf.fd(), requests.data(), requests.size(), MSG_NOSIGNAL);
  ASSERT_TRUE(eventually(
      [&] { return broker->err().find("does not read its answers") != std::string::npos; }));
  EXPECT_TRUE(
      fails_with(ErrorCode::unknown_topic, [&] { std::ignore = admin().describe_topic("late"); }));
}

TEST_F(Limits, Fault14_PositionsPastFourGiB) {
  admin().create_topic("t", {.segment_bytes = 8_GiB});
  BrokerProducer producer{address, "t"};
  const BrokerProducer::Segment segment = producer.open_segment();
  // Batches that are only holes carry the segment past 2^32 at no cost. Nobody reads them.
  FilePosition position = format::first_batch_position;
  write_file(segment.path, "");
  std::filesystem::resize_file(segment.path, raw(position) + 17 * format::max_batch_bytes);
  for (int hole = 0; hole < 17; ++hole, position = position + format::max_batch_bytes) {
    producer.send_notification({segment.id, {{0, 1, format::max_batch_bytes, position}}});
    producer.receive_ack();
  }
  std::string batch(sizeof(format::BatchHeader) + 16, '\0');
  format::encode_record(&batch[sizeof(format::BatchHeader)], {.value = "far"});
  format::seal_batch(
      batch.data(),
      {.record_count = 1, .payload_bytes = 16, .segment = segment.id, .position = position});
  std::ofstream{segment.path, std::ios::app} << batch;
  producer.send_notification({segment.id, {{0, 1, batch.size(), position}}});
  producer.receive_ack();
  restart_broker();
  EXPECT_EQ(runnel({"consume", "t", "--from", "17"}).out, "far\n");
}

TEST_F(Limits, Fault16_ThousandsOfSegmentsNeedFewOpenFiles) {
  const auto limit = [] {
    const rlimit files{64, 64};
    ::setrlimit(RLIMIT_NOFILE, &files);
  };
  broker->kill();
  // Beside its own files, its relay has one open for each segment with a flush under way.
  broker = std::make_unique<Process>(broker_command(), [] {
    const rlimit files{128, 128};
    ::setrlimit(RLIMIT_NOFILE, &files);
  });
  admin().create_topic("t", {.durability = Durability::buffered, .segment_bytes = 4_KiB});
  const std::string text = as_lines(numbered(0, 2000, std::string(3000, '.')));
  EXPECT_EQ(run(command({"produce", "t"}), text, limit).status, 0);
  EXPECT_EQ(segment_files().size(), 2000);
  Process idle{command({"consume", "t", "--follow"}), limit};
  ASSERT_TRUE(eventually([&] { return idle.out() == text; })) << idle.err();
  EXPECT_EQ(run({program("runnel"), "verify", data()}, "", limit).status, 0);
  const Strings list_files{"ls", "-l", fmt::format("/proc/{}/fd", idle.pid())};
  EXPECT_TRUE(eventually([&] { return run(list_files).out.find(".seg") == std::string::npos; }));
}

TEST_F(Limits, Fault17_ReaderThatIsStoppedOrNeverAcksIsSentOneWindow) {
  admin().create_topic("t", {.durability = Durability::buffered});
  Process stopped{command({"consume", "t", "--follow", "--group", "g"})};
  ASSERT_TRUE(eventually([&] { return !admin().list_groups().empty(); }));
  stopped.stop();

  const RawSocket greedy = shake_hands();
  wire::Decoder decoder;
  decoder.feed(wire::preamble);
  decoder.trust();
  std::size_t notifications = 0;
  const auto ask = [&](wire::Message request) {
    greedy.send(wire::encode(1, std::move(request)));
    while (true) {
      auto envelope = decoder.next();
      if (!envelope) decoder.feed(greedy.receive());
      if (envelope && envelope->request == 1) return std::move(envelope->body);
      if (envelope) notifications += envelope->body.AsNotifications()->items.size();
    }
  };
  wire::RegisterConsumerT subscribe;
  subscribe.start = std::make_unique<wire::LocateT>(wire::LocateT{
      .topic = ask(wire::wrap(wire::DescribeTopicT{.name = "t"})).AsTopicState()->key});
  ask(wire::wrap(std::move(subscribe)));
  ask(wire::wrap(wire::FetchT{.cursors = {{0, 0, 1, UINT32_MAX}}}));

  store(numbered(0, 3000), {.flush_bytes = 1});
  EXPECT_EQ(stored(), numbered(0, 3000));
  ask(wire::wrap(wire::PingT{}));
  EXPECT_EQ(notifications, wire::max_credit);
  stopped.resume();
  EXPECT_TRUE(eventually([&] { return stopped.out().ends_with("record 2999\n"); }));
}

}  // namespace
}  // namespace runnel::test
