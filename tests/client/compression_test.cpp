// Topics whose batches are compressed.
#include <runnel/broker_consumer.h>
#include <runnel/maintenance.h>

#include <random>

#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

class Compressed : public StreamTest, public testing::WithParamInterface<Compression> {
 protected:
  void SetUp() override {
    StreamTest::SetUp();
    admin().create_topic("t", {.compression = GetParam()});
  }
  [[nodiscard]] std::uint64_t bytes() const { return admin().describe_topic("t").bytes; }

  const Strings lines = numbered(0, 30'000, "GET /api/v2/orders answered 200 for client number ");
};

TEST_P(Compressed, ReadersNeedNoOptionAndTheStoreIsSmall) {
  StreamReader live = reader({});
  store(lines);
  EXPECT_TRUE(read_all(live) == lines);
  EXPECT_TRUE(runnel({"consume", "t"}).out == as_lines(lines));
  EXPECT_LT(bytes(), as_lines(lines).size() / 4);
  EXPECT_EQ(reader({.from = From::offset(12'345)}).read_record().value, lines[12'345]);
  EXPECT_EQ(verify_store(data()).problems, 0);
}

TEST_P(Compressed, NoiseStaysRawAndZerosAreNotTakenForDamage) {
  std::string noise(300_KiB, '\0');
  std::ranges::generate(noise, [random = std::mt19937{std::random_device{}()}]() mutable {
    return static_cast<char>(random());
  });
  store({noise});
  EXPECT_EQ(bytes(), sizeof(format::BatchHeader) + format::record_prefix_bytes + noise.size());
  const std::string zeros(20_MiB, '\0');
  store({zeros});
  EXPECT_LT(bytes(), 500_KiB);
  EXPECT_TRUE(stored() == (Strings{noise, zeros}));
}

TEST_P(Compressed, OpenWritersTakeOnANewCodec) {
  admin().alter_topic("t", {.compression = Compression::none});
  StreamWriter out = writer({.exclusive = true});
  admin().alter_topic("t", {.compression = GetParam()});
  Strings all;
  EXPECT_TRUE(eventually([&] {
    const std::uint64_t before = bytes();
    out.write_record(all.emplace_back(3000, 'x'));
    out.commit();
    return bytes() - before < 300;
  }));
  out.close();
  EXPECT_TRUE(stored() == all);
}

TEST_P(Compressed, AtomicCommitsAreCompressedAndSalvageKeepsTheCodec) {
  AtomicWriter out = Producer{address}.open_atomic({"t"});
  for (const std::string& line : lines) out.write_record("t", line);
  out.commit();
  out.close();
  EXPECT_LT(bytes(), as_lines(lines).size() / 4);
  salvage_in_place();
  EXPECT_TRUE(stored() == lines);
  EXPECT_EQ(admin().describe_topic("t").compression, GetParam());
}

TEST_P(Compressed, ProgramThatReadsFilesGetsTheRecordsThroughTheContent) {
  store({std::string(1000, 'x')});
  const BatchNotification found =
      BrokerConsumer{address, "t"}.receive_notification(patience).value();
  const std::string batch =
      read_file(found.path).substr(raw(found.extent.file_offset), found.extent.num_bytes);
  EXPECT_THAT(std::string{format::check_batch(batch, found.segment, found.extent).value()},
              HasSubstr("compressed"));
  format::BatchContent content;
  ASSERT_FALSE(format::check_batch(batch, found.segment, found.extent, content));
  EXPECT_EQ(format::decode_record(content.records.data()).value, std::string(1000, 'x'));
}

INSTANTIATE_TEST_SUITE_P(Codecs, Compressed, testing::Values(Compression::lz4, Compression::zstd));

TEST(CompressedBatch, SmallOneThatClaimsAHugeSizeIsDamage) {
  for (const std::uint32_t claimed : {16'385U, 200'000'000U, UINT32_MAX}) {
    std::array<char, sizeof(format::BatchHeader) + 64> batch{};
    format::store(&batch[sizeof(format::BatchHeader)], std::array{claimed, 40U});
    format::seal_batch(batch.data(),
                       {.codec = raw(Compression::zstd), .record_count = 1, .payload_bytes = 64});
    format::BatchContent content;
    EXPECT_EQ(
        format::check_batch({batch.data(), batch.size()}, {}, {0, 1, batch.size(), {}}, content),
        "the batch claims a size that it cannot have");
  }
}

}  // namespace
}  // namespace runnel::test
