#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <runnel/format/segment.h>

#include "format/wire.h"

namespace runnel::format {
namespace {

std::string make_batch(const std::vector<Record>& records) {
  std::string bytes(sizeof(BatchHeader), '\0');
  for (const Record& record : records) {
    const std::size_t at = bytes.size();
    bytes.append(encoded_size(record, record.value.size()), '?');
    encode_record(&bytes[at], record);
  }
  seal_batch(bytes.data(),
             {.record_count = static_cast<std::uint32_t>(records.size()),
              .payload_bytes = static_cast<std::uint32_t>(bytes.size() - sizeof(BatchHeader)),
              .time_ns = 1'000'000'000,
              .sequence = 1,
              .segment = SegmentId{7},
              .position = first_batch_position});
  return bytes;
}

std::optional<std::string_view> defect_of(std::string_view bytes, std::uint32_t records,
                                          std::size_t size) {
  return check_batch(bytes, SegmentId{7}, {0, records, size, first_batch_position});
}

TEST(Format, ChecksumIsCrc32c) {
  EXPECT_EQ(crc32c("123456789"), 0xe3069283);
  EXPECT_EQ(crc32c(std::string(32, '\0')), 0x8a9136aa);
}

TEST(Format, BytesAreThoseOfTheExampleInTheSpec) {
  const std::string batch = make_batch({{.value = "hello"}, {.key = "k", .value = "hi"}});
  EXPECT_EQ(
      fmt::format("{:02x}", fmt::join(std::vector<std::uint8_t>(batch.begin(), batch.end()), "")),
      "5242020000000000"
      "0200000020000000"
      "00ca9a3b00000000"
      "0100000000000000"
      "0000000000000000"
      "0700000000000000"
      "4001000000000000"
      "7748fc0c62a2a6fb"
      "0500000000000000"
      "68656c6c6f000000"
      "0200000001000010"
      "68696b0000000000");
}

TEST(Format, PlainHundredByteRecordTakes112Bytes) { EXPECT_EQ(encoded_size({}, 100), 112); }

TEST(Format, AbsentAndEmptyKeysDiffer) {
  const std::string batch = make_batch({{.value = ""}, {.key = "", .value = ""}});
  ASSERT_EQ(defect_of(batch, 2, batch.size()), std::nullopt);
  const char* const first = batch.data() + sizeof(BatchHeader);
  EXPECT_EQ(decode_record(first).key, std::nullopt);
  EXPECT_EQ(decode_record(next_record(first)).key, "");
}

TEST(Format, EveryFlippedBitAndEveryCutIsCaught) {
  const std::vector<Header> headers{{"name", "value"}};
  const std::string batch =
      make_batch({{.key = "key", .value = "value", .headers = headers, .timestamp = Timestamp{}}});
  ASSERT_EQ(defect_of(batch, 1, batch.size()), std::nullopt);
  for (std::size_t bit = 0; bit < batch.size() * 8; ++bit) {
    std::string damaged = batch;
    damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ (1 << (bit % 8)));
    EXPECT_NE(defect_of(damaged, 1, batch.size()), std::nullopt) << bit;
    EXPECT_NE(defect_of(batch.substr(0, bit / 8), 1, batch.size()), std::nullopt) << bit;
  }
  EXPECT_NE(defect_of(std::string(batch.size(), '\0'), 1, batch.size()), std::nullopt);
}

TEST(Format, SoundBatchFromAnotherPlaceIsRefused) {
  const std::string batch = make_batch({{.value = "x"}});
  EXPECT_NE(check_batch(batch, SegmentId{8}, {0, 1, batch.size(), first_batch_position}),
            std::nullopt);
  EXPECT_NE(check_batch(batch, SegmentId{7}, {0, 1, batch.size(), FilePosition{400}}),
            std::nullopt);
}

TEST(Format, LengthsThatLieAreRefusedDespiteGoodChecksums) {
  std::string batch = make_batch({{.value = "x"}});
  store(&batch[sizeof(BatchHeader)], std::uint32_t{0xffffffff});
  seal_batch(batch.data(), load<BatchHeader>(batch.data()));
  EXPECT_EQ(defect_of(batch, 1, batch.size()), "the records are malformed");
}

TEST(Format, SegmentHeaderDescribesItsTopic) {
  std::string bytes = encode_segment_header({.partitions = 3, .segment = SegmentId{9}}, "a/b");
  const SegmentHeader header = decode_segment_header(bytes).value();
  EXPECT_EQ(std::string_view(header.name.data(), header.name_bytes), "a/b");
  EXPECT_EQ(header.partitions, 3);
  bytes[20] ^= 1;
  EXPECT_EQ(decode_segment_header(bytes), std::nullopt);
}

TEST(Format, IdsAreStandardVersion5Uuids) {
  // uuid.uuid5(uuid.UUID(int=0), "42") in Python.
  EXPECT_EQ(Uuid{}.derive(42).to_string(), "cb7bdca3-e9f7-50cd-b72e-73cb9ff24f62");
}

TEST(Wire, MessagesSurviveArrivingByteByByte) {
  const std::string bytes =
      std::string{wire::preamble} + wire::encode(5, wire::wrap(wire::DescribeTopicT{.name = "t"}));
  wire::Decoder decoder;
  for (const char& byte : bytes) {
    EXPECT_FALSE(decoder.next());
    decoder.feed({&byte, 1});
  }
  const wire::EnvelopeT envelope = decoder.next().value();
  EXPECT_EQ(envelope.request, 5);
  EXPECT_EQ(envelope.body.AsDescribeTopic()->name, "t");
}

std::optional<wire::EnvelopeT> decode(std::string_view frame) {
  wire::Decoder decoder;
  decoder.skip_preamble();
  decoder.trust();
  decoder.feed(frame);
  return decoder.next();
}

TEST(Wire, FrameThatPointsManyTimesAtTheSameBytesIsRefused) {
  using Builder = flatbuffers::FlatBufferBuilder;
  const std::string text(10'000, 'x');
  const auto many = [](Builder& builder, auto part) {
    return builder.CreateVector(std::vector(1000, part));
  };
  const std::map<wire::Body, std::function<flatbuffers::Offset<void>(Builder&)>> bodies{
      {wire::Body::WatchTopics,
       [&](Builder& builder) {
         return wire::CreateWatchTopics(builder, many(builder, builder.CreateString(text))).Union();
       }},
      {wire::Body::Notify,
       [&](Builder& builder) {
         const auto extents = builder.CreateVectorOfStructs(std::vector<wire::Extent>(500));
         return wire::CreateNotify(
                    builder, many(builder, wire::CreateFlush(builder, 1, 1, 1, 0, 1, extents)))
             .Union();
       }},
      {wire::Body::TopicPage, [&](Builder& builder) {
         const auto topic = wire::CreateTopicState(builder, 1, {}, builder.CreateString(text));
         return wire::CreateTopicPage(builder, many(builder, topic)).Union();
       }}};
  for (const auto& [kind, make] : bodies) {
    Builder builder;
    builder.FinishSizePrefixed(wire::CreateEnvelope(builder, 1, kind, make(builder)));
    const std::string_view frame{reinterpret_cast<const char*>(builder.GetBufferPointer()),
                                 builder.GetSize()};
    EXPECT_THAT([&] { decode(frame); },
                testing::ThrowsMessage<wire::Violation>(testing::HasSubstr("unpacks to more")))
        << wire::EnumNameBody(kind);
  }
}

TEST(Wire, VectorWhoseItemsAreMisalignedIsRefused) {
  wire::SettleItemsT settle;
  settle.leases = {{1, 0, 0}, {1, 0, 0}};
  const std::map<std::string, flatbuffers::voffset_t> vectors{
      {wire::encode(1, wire::wrap(wire::RedrivenT{.ends = {1, 1}})), wire::Redriven::VT_ENDS},
      {wire::encode(1, wire::wrap(std::move(settle))), wire::SettleItems::VT_LEASES}};
  for (const auto& [sound, field] : vectors) {
    EXPECT_TRUE(decode(sound));
    std::string frame = sound;
    const auto* const body =
        static_cast<const flatbuffers::Table*>(wire::GetSizePrefixedEnvelope(frame.data())->body());
    char& offset =
        frame.at(reinterpret_cast<const char*>(body->GetAddressOf(field)) - frame.data());
    // The first item's 1 then passes for the vector's length.
    store(&offset, load<std::uint32_t>(&offset) + 4);
    EXPECT_THAT([&] { decode(frame); },
                testing::ThrowsMessage<wire::Violation>(testing::HasSubstr("misaligned")));
  }
}

TEST(Wire, FramesThatGrowTheMostWithoutSharingAreAccepted) {
  wire::TopicPageT page;
  page.topics.resize(10'000);
  for (auto& topic : page.topics) topic = std::make_unique<wire::TopicStateT>();
  EXPECT_EQ(decode(wire::encode(1, wire::wrap(std::move(page))))
                .value()
                .body.AsTopicPage()
                ->topics.size(),
            10'000);
  const std::string longest(wire::max_frame_bytes - 100, 'x');
  EXPECT_TRUE(decode(wire::encode(1, wire::wrap(wire::SnapshotPartT{.bytes = longest}))));
}

}  // namespace
}  // namespace runnel::format
