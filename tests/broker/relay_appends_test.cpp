// A user with the right to write, whose program sends the relay what no writer of Runnel's would.
#include "producer/engine/writer_identity.h"
#include "stream/protocol/admin_messages.h"
#include "tests/support/raw_client.h"
#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

class RelayAppends : public StreamTest {
 protected:
  static constexpr std::uint64_t first_batch = raw(format::first_batch_position);

  void SetUp() override {}

  void start(Strings flags = {}, const TopicSettings& settings = {},
             const WriterOptions& options = {}) {
    flags.insert(flags.end(), {"--session-timeout", "1h"});
    start_broker(flags);
    admin().create_topic("t", settings);
    token = admin().create_user("bob");
    admin().grant("bob", Right::write, {.topic = "t"});
    const std::uint64_t id = random_id();
    main.emplace(address, token, wire::Purpose::Relayed, id);
    files.emplace(address, token, wire::Purpose::Files, id);
    identity.topic = from_wire(*main->ask(describe_topic_request("t")).AsTopicState());
    main->ask(identity.registration(options));
    ASSERT_EQ(open_segment(), "");
  }

  /// Empty for an answer that is none.
  static std::string refusal_in(const wire::Message& answer) {
    return answer.AsFailure() != nullptr ? answer.AsFailure()->message : "";
  }

  std::string open_segment(const std::string& named_topic = "t") {
    segment = main->ask(identity.request<wire::OpenSegmentT>()).AsSegment()->id;
    producer::WriterIdentity named = identity;
    named.topic.info.name = named_topic;
    return write(0, named.segment_header(SegmentId{segment}), true);
  }

  std::string write(std::uint64_t position, const std::string& bytes, bool create = false) {
    const wire::WriteSegmentT request{
        .segment = segment, .position = position, .create = create, .capacity = 1024_GiB};
    files->socket.send(wire::encode(1, wire::wrap(request), bytes.size()) + bytes);
    return refusal_in(files->next_answer());
  }

  /// With one empty record.
  [[nodiscard]] std::string batch(std::uint64_t position, std::uint64_t answered = 0) const {
    std::string bytes(sizeof(format::BatchHeader) + format::record_prefix_bytes, '\0');
    format::seal_batch(bytes.data(), {.record_count = 1,
                                      .payload_bytes = format::record_prefix_bytes,
                                      .sequence = answered + 1,
                                      .answered_sequence = answered,
                                      .segment = SegmentId{segment},
                                      .position = FilePosition{position}});
    return bytes;
  }

  std::string commit(std::uint64_t sequence, std::uint64_t position) {
    wire::NotifyT notify;
    identity.add_flush(notify, sequence, sequence - 1, SegmentId{segment},
                       {{0, 1, batch(position).size(), FilePosition{position}}});
    return refusal_in(main->ask(std::move(notify)));
  }

  /// Returns the refusal, or nothing once it has written `most`.
  std::string write_until_refused(std::uint64_t most) {
    const std::string piece(wire::max_payload_bytes, 'x');
    for (std::uint64_t written = 0; written < most; written += piece.size()) {
      std::string refusal = write(format::block_bytes + written, piece);
      if (!refusal.empty()) return refusal;
    }
    return "";
  }

  std::string token;
  std::optional<RawClient> main;
  std::optional<RawClient> files;
  producer::WriterIdentity identity;
  std::uint64_t segment = 0;
};

TEST_F(RelayAppends, CommittedBytesStayAndNoHoleIsMade) {
  start();
  ASSERT_EQ(write(first_batch, batch(first_batch)), "");
  ASSERT_EQ(commit(1, first_batch), "");
  for (const std::uint64_t position : {first_batch, first_batch + 64, first_batch + 80, 512_GiB})
    EXPECT_THAT(write(position, "12345678"), HasSubstr("only appends")) << position;
  EXPECT_NE(write(0, identity.segment_header(SegmentId{segment})), "");
  EXPECT_THAT(stored(), ElementsAre(""));
  EXPECT_EQ(runnel({"verify", data()}).status, 0);
}

TEST_F(RelayAppends, ZerosAheadOfTheWriterCannotBeCommitted) {
  start();
  for (int count = 0; count < 20; ++count) files->ask(wire::SyncSegmentT{.segment = segment});
  const std::uint64_t second = first_batch + batch(0).size();
  ASSERT_EQ(write(first_batch, batch(first_batch)), "");
  ASSERT_GT(bytes_on_disk(), 2 * second);
  ASSERT_EQ(commit(1, first_batch), "");
  EXPECT_THAT(commit(2, second), HasSubstr("does not have the bytes"));
}

TEST_F(RelayAppends, ExclusiveWriterCannotPassOverWhatItHasWritten) {
  start({}, {}, {.exclusive = true});
  ASSERT_EQ(write(first_batch, std::string(8_KiB, 'x') + batch(first_batch + 8_KiB)), "");
  EXPECT_THAT(commit(1, first_batch + 8_KiB), HasSubstr("leaves a gap"));
}

TEST_F(RelayAppends, NoHeaderMakesTheNextStartDoubtItsCatalog) {
  start();
  // A commit can end anywhere, so the second lies where the first says that its records are.
  const std::uint64_t second = first_batch + batch(0).size();
  EXPECT_THAT(write(first_batch, batch(first_batch, 1)), HasSubstr("it is not"));
  EXPECT_THAT(write(first_batch, std::string(second - first_batch, 'x') + batch(second, 9)),
              HasSubstr("it is not"));
  for (const std::size_t cut : {40, 48}) {
    ASSERT_EQ(open_segment(), "");
    const std::string forged = batch(first_batch, 7);
    EXPECT_EQ(write(first_batch, forged.substr(0, cut)), "");
    EXPECT_THAT(write(first_batch + cut, forged.substr(cut)), HasSubstr("it is not"));
  }
  restart_broker();
}

TEST_F(RelayAppends, SegmentCannotSayThatItIsAnotherTopics) {
  start();
  EXPECT_THAT(open_segment("payments"), HasSubstr("its own header"));
}

TEST_F(RelayAppends, UncommittedBytesAreBoundedAcrossSegmentsAndFreedAtTheEnd) {
  start({"--max-bytes", "8MiB"});
  ASSERT_EQ(write(first_batch, batch(first_batch)), "");
  ASSERT_EQ(commit(1, first_batch), "");
  ASSERT_EQ(write_until_refused(40_MiB), "");
  ASSERT_EQ(open_segment(), "");
  EXPECT_THAT(write_until_refused(60_MiB), HasSubstr("has not committed"));
  EXPECT_LE(bytes_on_disk(), 73_MiB);
  store({"from another user"});

  main->ask(identity.farewell());
  EXPECT_TRUE(eventually([&] { return bytes_on_disk() < 16_KiB; }));
  EXPECT_THAT(write(format::block_bytes, "12345678"), HasSubstr("may not use"));
  Producer{address, {.token = token}}.publish("t", {}, std::string(1_MiB, 'y'));
  EXPECT_EQ(stored().size(), 3);
}

TEST_F(RelayAppends, SequenceCannotOutgrowTheCatalogsNumbers) {
  start({}, {.durability = Durability::buffered});
  ASSERT_EQ(write(first_batch, batch(first_batch)), "");
  EXPECT_THAT(commit(UINT64_MAX, first_batch), HasSubstr("its sequence is"));
}

}  // namespace
}  // namespace runnel::test
