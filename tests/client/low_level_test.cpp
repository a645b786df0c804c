// BrokerProducer and BrokerConsumer, with the test doing the file I/O.
#include <runnel/broker_consumer.h>
#include <runnel/broker_producer.h>

#include <fstream>

#include "producer/registering.h"
#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

class LowLevel : public StreamTest {
 protected:
  void SetUp() override {
    StreamTest::SetUp();
    admin().create_topic("t");
    producer = std::make_unique<BrokerProducer>(address, "t");
    segment = producer->open_segment();
    write_file(segment.path, segment.header);
  }

  FlushNotification append(std::string_view value) {
    const Record record{.value = value};
    const std::size_t payload = format::encoded_size(record, value.size());
    const FilePosition position{file_size(segment.path)};
    std::string batch(sizeof(format::BatchHeader) + payload, '\0');
    format::encode_record(&batch[sizeof(format::BatchHeader)], record);
    format::seal_batch(batch.data(), {.record_count = 1,
                                      .payload_bytes = static_cast<std::uint32_t>(payload),
                                      .sequence = producer->next_sequence(),
                                      .answered_sequence = producer->answered_sequence(),
                                      .segment = segment.id,
                                      .position = position});
    std::ofstream{segment.path, std::ios::binary | std::ios::app} << batch;
    return {segment.id, {{0, 1, batch.size(), position}}};
  }

  std::unique_ptr<BrokerProducer> producer;
  BrokerProducer::Segment segment;
};

TEST_F(LowLevel, NotificationIsTheCommit) {
  const FlushNotification first = append("one");
  append("never announced");
  EXPECT_THAT(stored(), IsEmpty());
  producer->send_notification(first);
  const FlushAck ack = producer->receive_ack();
  EXPECT_EQ(ack.sequence, 1);
  EXPECT_THAT(ack.first_offsets, ElementsAre(0));
  restart_broker();
  EXPECT_THAT(stored(), ElementsAre("one"));
}

TEST_F(LowLevel, BothEndsCarryOnAcrossARestart) {
  BrokerConsumer consumer{address, "t", {.group = "g"}};
  producer->send_notification(append("one"));
  const BatchNotification first = consumer.receive_notification(patience).value();
  broker->kill();
  const FlushNotification sent = append("two");
  producer->send_notification(sent);
  start_broker();
  EXPECT_THAT(producer->receive_ack().first_offsets, ElementsAre(0));
  EXPECT_THAT(producer->receive_ack().first_offsets, ElementsAre(1));
  producer->close();

  const BatchNotification second = consumer.receive_notification(patience).value();
  EXPECT_EQ(second.first_offset, 1);
  EXPECT_EQ(second.path, segment.path);
  EXPECT_EQ(second.extent.new_records, 1);
  EXPECT_EQ(second.extent.num_bytes, sent.extents[0].num_bytes);
  EXPECT_EQ(second.extent.file_offset, sent.extents[0].file_offset);
  EXPECT_FALSE(consumer.receive_notification(patience));
  EXPECT_TRUE(consumer.ended());

  consumer.send_ack(first);
  consumer.close();
  StreamReader rest = reader({.group = "g"});
  EXPECT_THAT(read_all(rest), ElementsAre("two"));
}

TEST_F(LowLevel, NotificationThatLiesIsRefusedAndHarmsNobody) {
  BrokerProducer other{address, "t"};
  const FlushNotification honest = append("honest");
  const auto refused = [&](const std::function<void(FlushNotification&)>& lie,
                           std::string_view why) {
    FlushNotification notification = honest;
    lie(notification);
    producer->send_notification(notification);
    return fails_with(ErrorCode::bad_notification, [&] { producer->receive_ack(); }, why);
  };
  EXPECT_TRUE(refused([&](auto& n) { n.segment = other.open_segment().id; }, "another writer's"));
  EXPECT_TRUE(refused([](auto& n) { n.extents[0].file_offset = FilePosition{328}; }, "gap"));
  EXPECT_TRUE(refused([](auto& n) { n.extents[0].file_offset = FilePosition{0}; }, "overlaps"));
  EXPECT_TRUE(refused([](auto& n) { n.extents[0].new_records = UINT32_MAX; }, "no batch has"));
  EXPECT_TRUE(refused([](auto& n) { n.extents[0].new_records = 0; }, "no batch has"));
  EXPECT_TRUE(refused([](auto& n) { n.extents[0].num_bytes = UINT64_MAX - 7; }, "no batch has"));
  EXPECT_TRUE(refused([](auto& n) { n.extents.push_back(n.extents[0]); }, "ascend"));
  EXPECT_TRUE(refused([](auto& n) { n.extents.clear(); }, "no batch"));
  producer->send_notification(honest);
  EXPECT_THAT(producer->receive_ack().first_offsets, ElementsAre(0));
  EXPECT_THAT(stored(), ElementsAre("honest"));
}

TEST_F(LowLevel, NotificationOfBytesThatWereNeverWrittenIsRefused) {
  const FlushNotification honest = append("one");
  FlushNotification longer = honest;
  longer.extents[0].num_bytes += 8;
  for (const FlushNotification& lie : {longer, {producer->open_segment().id, honest.extents}}) {
    producer->send_notification(lie);
    EXPECT_TRUE(fails_with(
        ErrorCode::bad_notification, [&] { producer->receive_ack(); }, "does not have the bytes"));
  }
  producer->send_notification(honest);
  producer->receive_ack();
  EXPECT_THAT(stored(), ElementsAre("one"));
}

TEST_F(LowLevel, ReceiptIsOnlyForTheSameBytes) {
  Client client{address, {.access = Access::direct}};
  const auto writer = producer::register_writer(client, client.find_topic("t"));
  const SegmentId id{client.request<wire::SegmentT>(writer.request<wire::OpenSegmentT>()).id};
  write_file(format::segment_path(data(), writer.topic.info.id, id), std::string(1000, 'x'));
  const auto notify_at = [&](std::uint64_t position) {
    wire::NotifyT notify;
    writer.add_flush(notify, 1, 0, id, {{0, 1, 80, FilePosition{position}}});
    return client.request<wire::CommittedT>(std::move(notify)).first_offsets;
  };
  EXPECT_THAT(notify_at(320), ElementsAre(0));
  EXPECT_THAT(notify_at(320), ElementsAre(0));
  EXPECT_TRUE(fails_with(ErrorCode::bad_notification, [&] { notify_at(400); }, "another flush"));
}

}  // namespace
}  // namespace runnel::test
