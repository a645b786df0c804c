// Large flushes go through a ring of shared memory, and past the page cache.
#include <fcntl.h>
#include <runnel/maintenance.h>
#include <sys/mman.h>

#include <csignal>
#include <fstream>

#include "stream/base/small_files.h"
#include "stream/io/ring.h"
#include "stream/os/loop_thread.h"
#include "tests/support/skip.h"
#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

namespace fs = std::filesystem;

class MemoryTier : public StreamTest {
 protected:
  static Strings large_values(std::size_t first, std::size_t end) {
    Strings values = numbered(first, end);
    for (std::string& value : values) value.resize(10'000, static_cast<char>('a' + first++ % 26));
    return values;
  }

  /// Writes until the ring is in use, and then `count` more values. Returns them all.
  Strings write_through_ring(StreamWriter& out, std::size_t count, bool keyed = false) {
    Strings values;
    const auto write = [&](std::size_t more) {
      for (const std::string& value : large_values(values.size(), values.size() + more)) {
        Record record{.value = values.emplace_back(value)};
        if (keyed) record.key = record.value.substr(0, 12);
        out.write_record(record);
      }
      out.commit();
    };
    EXPECT_TRUE(eventually([&] { return write(500), exists(ring()); }));
    write(count);
    return values;
  }

  [[nodiscard]] fs::path ring() const { return ring_path(segment_files().back()); }

  [[nodiscard]] bool has_direct_io() const {
    constexpr int flags = O_TMPFILE | O_WRONLY | O_DIRECT | O_CLOEXEC;
    return static_cast<bool>(Descriptor{::open(scratch().c_str(), flags, 0600)});
  }

  /// Of the segment, in the page cache.
  [[nodiscard]] std::size_t cached_bytes() const {
    const Descriptor file{::open(segment_files().back().c_str(), O_RDONLY | O_CLOEXEC)};
    const std::size_t size = file_size(segment_files().back());
    const std::size_t page = ::getpagesize();
    void* const mapped = ::mmap(nullptr, size, PROT_READ, MAP_SHARED, file.get(), 0);
    std::vector<unsigned char> pages(size / page + 1);
    EXPECT_EQ(::mincore(mapped, size, pages.data()), 0);
    ::munmap(mapped, size);
    return page * std::ranges::count_if(pages, [](unsigned char flags) { return flags % 2 == 1; });
  }

  WriterOptions steady{.flush_interval = 1h};
};

TEST_F(MemoryTier, ReaderTakesRecordsFromTheRingAndNotFromTheFile) {
  StreamWriter out = writer(steady);
  const std::size_t before = write_through_ring(out, 0).size();
  StreamReader in = reader({.from = From::end(), .until = Until::never});
  in.pause("t");
  const Strings values = large_values(before, before + 500);
  write_all(out, values);
  out.commit();
  // No read of the file could succeed now.
  const fs::path segment = segment_files().back();
  const std::uint64_t size = file_size(segment);
  resize_file(segment, 0);
  resize_file(segment, size);
  in.resume("t");
  EXPECT_TRUE(read_some(in, values.size()) == values);
}

TEST_F(MemoryTier, ReaderGetsItsRecordsFromTheFileIfTheRingIsScribbledOver) {
  StreamWriter out = direct_writer(steady);
  const Strings values = write_through_ring(out, 500);
  std::size_t scribbled = 0;
  for (const std::string& line : split_lines(read_file("/proc/self/maps"))) {
    if (line.find(" rw-s ") == std::string::npos || line.find("runnel-ring") == std::string::npos)
      continue;
    std::fstream memory{"/proc/self/mem", std::ios::in | std::ios::out | std::ios::binary};
    const auto start = static_cast<std::streamoff>(std::stoull(line, nullptr, 16));
    for (std::streamoff at = 20'000; at < 10'000'000; at += 300'000)
      scribbled += (memory.seekp(start + at) << "garbage" << std::flush).good() ? 1 : 0;
  }
  EXPECT_GT(scribbled, 0);
  EXPECT_TRUE(stored() == values);
}

TEST_F(MemoryTier, LargeFlushesStayOutOfThePageCache) {
  if (!has_direct_io()) return skip_outside_ci("the temporary directory has no O_DIRECT");
  StreamWriter out = writer(steady);
  write_through_ring(out, 0);
  const std::size_t before = cached_bytes();
  write_all(out, large_values(0, 2100));
  out.commit();
  EXPECT_LT(cached_bytes(), before + 1_MiB);
}

TEST_F(MemoryTier, UnfinishedFlushDoesNotKeepTheRingFromOtherWriters) {
  if (!has_direct_io()) return skip_outside_ci("the temporary directory has no O_DIRECT");
  Producer producer{address};
  StreamWriter slow = producer.create_topic("t", steady);
  write_through_ring(slow, 0);
  for (int count = 0; count < 2; ++count) {
    slow.write_record(std::string(1_MiB, 'x'));
    slow.commit();
  }
  slow.write_record("not committed");
  StreamWriter fast = producer.open_topic("t", steady);
  write_all(fast, large_values(0, 12'000));
  fast.commit();
  EXPECT_LT(cached_bytes(), 10_MiB);
}

TEST_F(MemoryTier, ReplayStaysOutOfThePageCacheUntilItIsRepeated) {
  if (!has_direct_io()) return skip_outside_ci("the temporary directory has no O_DIRECT");
  StreamWriter out = writer(steady);
  const Strings values = write_through_ring(out, 4000);
  out.close();
  const std::size_t before = cached_bytes();
  EXPECT_TRUE(stored() == values);
  // A page that the disk fetches at once counts as cached, so a few reads may go either way.
  EXPECT_LT(cached_bytes(), before + 30_MiB);
  EXPECT_TRUE(stored() == values);
  EXPECT_GT(cached_bytes(), before + 30_MiB);
}

TEST_F(MemoryTier, FlushThatIsFilledInTheRingTakesHugeRecordsAndClaims) {
  StreamWriter out = writer({.flush_interval = 20ms});
  Strings values = write_through_ring(out, 0);
  for (std::size_t round = 0; round < 8; ++round) {
    const Strings more = large_values(0, 400);
    write_all(out, more);
    values.insert(values.end(), more.begin(), more.end());
    std::ranges::fill(out.claim(round * 300_KiB).value(), '!');
    Claim claim = out.claim(round * 200_KiB);
    std::ranges::fill(claim.value(), 'c');
    claim.publish();
    values.emplace_back(round * 200_KiB, 'c');
    out.write_record({.value = values.emplace_back(round * 400_KiB, 'h')});
  }
  out.close();
  EXPECT_TRUE(stored() == values);
}

TEST_F(MemoryTier, ReaderThatIsBehindTheRingGetsTheRestFromTheFile) {
  admin().create_topic("t", {.partitions = 5});
  StreamWriter out = writer(steady);
  Strings values = write_through_ring(out, 8000, true);
  Strings read = stored();
  std::ranges::sort(values);
  std::ranges::sort(read);
  EXPECT_TRUE(read == values);
}

TEST_F(MemoryTier, SmallAndLargeFlushesMixAndTheFileEndsWithItsLastBatch) {
  StreamWriter out = writer(steady);
  StreamReader live = reader({});
  Strings values = write_through_ring(out, 0);
  for (std::size_t round = 0; round < 60; ++round) {
    const Strings more = round % 3 == 0 ? large_values(0, 40) : numbered(0, round);
    write_all(out, more);
    out.commit_async();
    values.insert(values.end(), more.begin(), more.end());
  }
  out.close();
  EXPECT_TRUE(read_all(live) == values);
  EXPECT_TRUE(stored() == values);
  EXPECT_FALSE(exists(ring()));
  EXPECT_LT(file_size(segment_files().back()), admin().describe_topic("t").bytes + 1_MiB);
  EXPECT_EQ(verify_store(data()).problems, 0);

  broker->kill();
  const Finished salvaged = run({program("runnel"), "salvage", data(), scratch() / "new"});
  EXPECT_EQ(salvaged.status, 0) << salvaged.err;
  EXPECT_THAT(salvaged.out + salvaged.err, testing::Not(HasSubstr("damaged")));
}

TEST_F(MemoryTier, WriterThatSlowsDownGivesItsRingBack) {
  StreamWriter out = writer(steady);
  write_through_ring(out, 0);
  EXPECT_TRUE(eventually([&] { return !exists(ring()); }));
}

TEST_F(MemoryTier, StoppedWriterHoldsUpNoReaderAndAKilledOneLeavesNothingBehind) {
  restart_broker({"--session-timeout", "1s"});
  Process producer{command({"produce", "t", "--print-acks", "--flush-interval", "1h"})};
  const std::string lines = as_lines(large_values(0, 500));
  ASSERT_TRUE(
      eventually([&] { return producer.feed(lines) && last_ack(producer) > 0 && exists(ring()); }));
  producer.stop();
  const std::size_t acked = last_ack(producer);
  EXPECT_GE(stored().size(), acked);
  producer.kill();
  EXPECT_TRUE(eventually([&] { return admin().describe_topic("t").open_writers == 0; }));
  EXPECT_FALSE(exists(ring()));
  EXPECT_GE(stored().size(), acked);
}

class HostMemory : public testing::Test {
 protected:
  void SetUp() override {
    loop->run([this] {
      memory = loop->make_shared_memory(8192);
      memory->writable_bytes()[5000] = 'x';
    });
  }
  void TearDown() override {
    loop->run([this] { offer.reset(); });
  }

  void offer_in(const fs::path& folder) {
    loop->run([&] { offer = memory->offer_at(path = folder / "1.ring"); });
    ASSERT_TRUE(offer);
  }
  std::shared_ptr<const MemoryView> view() {
    return loop->await<std::shared_ptr<const MemoryView>>([this](const auto& done) {
      if (!loop->ask_for_view(path, done)) done(std::shared_ptr<const MemoryView>{});
    });
  }

  TemporaryDirectory directory{fs::temp_directory_path(), "runnel-test"};
  std::unique_ptr<LoopThread> loop = LoopThread::start(IoBackend::automatic);
  std::shared_ptr<SharedMemory> memory;
  std::shared_ptr<Offer> offer;
  fs::path path;
};

TEST_F(HostMemory, ViewShowsTheBytesAndCannotBeMadeWritable) {
  const fs::path deep = directory.path() / std::string(200, 'd');
  create_directory(deep);
  offer_in(deep);
  const auto seen = view();
  ASSERT_TRUE(seen);
  EXPECT_EQ(seen->bytes()[5000], 'x');
  EXPECT_NE(::mprotect(const_cast<char*>(seen->bytes().data()), 4096, PROT_READ | PROT_WRITE), 0);
  loop->run([this] { offer.reset(); });
  EXPECT_FALSE(exists(path));
  EXPECT_FALSE(view());
}

TEST_F(HostMemory, OfferFallsWithItsNameWhateverOtherLinksItHas) {
  offer_in(directory.path());
  create_hard_link(path, directory.path() / "snapshot");
  EXPECT_TRUE(offer->stands());
  remove(path);
  EXPECT_FALSE(offer->stands());
}

TEST_F(HostMemory, IsOfferedToThoseWhoMayReadTheDirectory) {
  for (const auto& [folder_mode, offer_mode] :
       {std::pair{0700, 0600}, {0750, 0660}, {0777, 0660}}) {
    const fs::path folder = directory.path() / std::to_string(folder_mode);
    create_directory(folder);
    permissions(folder, static_cast<fs::perms>(folder_mode));
    offer_in(folder);
    EXPECT_EQ(facts_of(path).st_mode & 0777, offer_mode);
  }
}

}  // namespace
}  // namespace runnel::test
