#include <runnel/maintenance.h>
#include <sys/inotify.h>
#include <sys/resource.h>

#include <csignal>
#include <thread>

#include <boost/json.hpp>

#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

namespace fs = std::filesystem;

class Maintenance : public StreamTest {
 protected:
  /// Puts `other` in the place of the data directory, and starts a broker on it.
  void switch_to(const fs::path& other) {
    broker->kill();
    fs::remove_all(data());
    fs::rename(other, data());
    start_broker();
  }

  [[nodiscard]] Finished salvage() const {
    return run({program("runnel"), "salvage", data(), scratch() / "new"});
  }
};

TEST_F(Maintenance, VerifyPassesASoundStoreLiveKilledOrStopped) {
  store(numbered(0, 5000), {.partitions = 3, .segment_bytes = 16_KiB});
  store({"x"}, {.durability = Durability::buffered}, "u");
  EXPECT_EQ(verify_store(data()).records, 5001);
  broker->kill();
  const std::string log = read_file(data() / "catalog.db-wal");
  EXPECT_TRUE(complains(run({program("runnel"), "verify", data()}), 0,
                        "5001 records; topics: 2; problems: 0"));
  EXPECT_TRUE(read_file(data() / "catalog.db-wal") == log);
  EXPECT_TRUE(
      complains(run({program("runnel"), "verify", scratch()}), 2, "not a Runnel data directory"));
}

TEST_F(Maintenance, VerifyJoinsNeighbouringDamageIntoRanges) {
  store(Strings(10, "12345678"), {.flush_bytes = 1});
  for (const std::uint64_t batch : {2, 3, 4, 8})
    flip_bit(segment_files()[0], 320 + 80 * batch + 72);
  Strings problems;
  verify_store(data(),
               {.on_problem = [&](const std::string& problem) { problems.push_back(problem); }});
  EXPECT_THAT(problems,
              ElementsAre(HasSubstr("offsets 2 to 4 of"), HasSubstr("offsets 8 to 8 of")));
}

TEST_F(Maintenance, BackupOfALiveStoreRestoresWhatWasCommitted) {
  StreamWriter out = writer({.flush_bytes = 256, .segment_bytes = 8_KiB});
  write_all(out, numbered(0, 3000));
  out.commit();
  runnel({"consume", "t", "--group", "g", "--count", "7"});
  std::jthread busy{[&](const std::stop_token& stop) {
    for (std::size_t number = 3000; !stop.stop_requested(); ++number)
      out.write_tracked({.value = "record " + std::to_string(number)}).wait();
  }};
  // Even cleaning the topic half-way must not take files from under the backup.
  const ScanTotals totals =
      back_up_store(data(), scratch() / "backup",
                    {.on_progress = [&, cleaned = false](const ScanTotals&) mutable {
                      if (!std::exchange(cleaned, true)) admin().clean_topic("t");
                    }});
  busy = {};
  out.close();
  EXPECT_EQ(totals.problems, 0);
  EXPECT_GE(totals.records, 3000);
  EXPECT_TRUE(complains(run({program("runnel"), "backup", data(), scratch()}), 2, "is not empty"));
  EXPECT_TRUE(
      complains(run({program("runnel"), "backup", data(), data() / "inner"}), 2, "is inside"));

  switch_to(scratch() / "backup");
  EXPECT_EQ(stored(), numbered(0, totals.records));
  EXPECT_EQ(runnel({"consume", "t", "--group", "g", "--count", "1"}).out, "record 7\n");
  EXPECT_EQ(writer().write_tracked({}).get().offset, totals.records);
}

TEST_F(Maintenance, RestoredBackupTakesTheOldTokenButNoClientOfTheOriginal) {
  fs::copy_file(data() / "token", scratch() / "token");
  const ClientOptions remote{
      .reconnect_timeout = 1s, .access = Access::relayed, .token_file = scratch() / "token"};
  Producer original{address, remote};
  original.publish("t", {}, "before");
  ASSERT_EQ(run({program("runnel"), "backup", data(), scratch() / "backup"}).status, 0);
  switch_to(scratch() / "backup");
  EXPECT_THROW(original.publish("t", {}, "astray"), Error);
  Producer{address, remote}.publish("t", {}, "after");
  EXPECT_THAT(stored(), ElementsAre("before", "after"));
}

// On SMB a lock keeps every other descriptor from reading and writing.
TEST_F(Maintenance, LockFileIsUsedThroughTheLockingDescriptorAlone) {
  broker->kill();
  const Descriptor events{::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
  ASSERT_GE(::inotify_add_watch(events.get(), (data() / "broker.lock").c_str(),
                                IN_ACCESS | IN_CLOSE_WRITE),
            0);
  start_broker();
  EXPECT_EQ(run({program("runnel"), "verify", data()}).status, 0);
  inotify_event event{};
  EXPECT_EQ(::read(events.get(), &event, sizeof event), -1) << "event " << event.mask;
}

TEST_F(Maintenance, SalvageRebuildsAStoreAndSaysWhatItCouldNotKnow) {
  const std::vector<Header> headers{{"h", "v"}};
  writer({.partitions = 4}, "keyed/topic")
      .write_record({"key", "value", headers, Timestamp{5s}, 3});
  store(numbered(0, 2000), {.segment_bytes = 8_KiB});
  store(numbered(2000, 2003), {.flush_bytes = 1});
  flip_bit(segment_files().back(), 320 + 88 + 72);
  Process dying{command({"produce", "t", "--print-acks"})};
  dying.feed("unconfirmed\n");
  ASSERT_TRUE(eventually([&] { return dying.out() == "1\n"; }));
  dying.kill();
  broker->kill();
  fs::remove(data() / "catalog.db");

  const Finished result = salvage();
  ASSERT_EQ(result.status, 0) << result.err;
  for (const std::string part :
       {"topic 't': 2003 records", "bytes 408 to 495 of", "flushes that are missing: 1",
        "may never have been committed: 1", "groups and their positions"}) {
    EXPECT_THAT(result.out, HasSubstr(part));
  }
  switch_to(scratch() / "new");
  Strings expected = numbered(0, 2001);
  expected.insert(expected.end(), {"record 2002", "unconfirmed"});
  EXPECT_EQ(stored(), expected);
  EXPECT_THAT(
      runnel({"consume", "keyed/topic", "--json"}).out,
      testing::ContainsRegex(
          R"("partition":3,.*00:00:05.*"key":"key","value":"value","headers":...name":"h")"));
}

TEST_F(Maintenance, SalvageKeepsSoundRecordsBehindDamageNearTheEnd) {
  StreamWriter out = writer({.flush_bytes = 1});

  write_all(out, Strings(20, "12345678"));
  out.commit();
  flip_bit(segment_files()[0], 320 + 80 * 15 + 72);
  EXPECT_THAT(salvage().out, HasSubstr("topic 't': 19 records"));
}

TEST_F(Maintenance, SalvageLeavesOutALastFlushThatLacksABatch) {
  Producer impatient{address, {.reconnect_timeout = 1s, .access = Access::direct}};
  StreamWriter out = impatient.create_topic("t", {.partitions = 2, .flush_interval = 1h});
  for (const std::string flush : {"whole", "torn"}) {
    for (const std::uint32_t partition : {0, 1})
      out.write_record({.value = flush, .partition = partition});
    out.commit();
  }
  broker->kill();
  fs::resize_file(segment_files()[0], read_file(segment_files()[0]).rfind("torn"));
  const std::string report = salvage().out;
  EXPECT_THAT(report, HasSubstr("topic 't': 2 records"));
  EXPECT_THAT(report, HasSubstr("flushes that lack a batch"));
}

TEST_F(Maintenance, SalvageThatFailsLeavesNothingThatPassesForAStore) {
  store(Strings(40, std::string(1_MiB, 'x')));
  const auto cap_files = [] {
    const rlimit size{20_MiB, 20_MiB};
    ::setrlimit(RLIMIT_FSIZE, &size);
  };
  EXPECT_EQ(run({program("runnel"), "salvage", data(), scratch() / "new"}, "", cap_files).status,
            1);
  EXPECT_TRUE(
      complains(run({program("runnel"), "verify", scratch() / "new"}), 1, "did not finish"));
  EXPECT_TRUE(complains(
      run({program("broker-server"), "--data", scratch() / "new", "--listen", "127.0.0.1:0"}), 1,
      "did not finish"));
}

TEST_F(Maintenance, SalvageTakesAFlushThatWasWrittenTwiceOnce) {
  StreamWriter out = direct_writer({.durability = Durability::buffered, .flush_interval = 1h});
  out.write_record("one");
  out.commit();
  broker->kill();
  out.write_record("two");
  out.commit_async();
  ASSERT_TRUE(
      eventually([&] { return read_file(segment_files()[0]).find("two") != std::string::npos; }));
  start_broker();  // It seals the segment, so the writer writes the flush again.
  out.close();
  ASSERT_EQ(segment_files().size(), 2);
  EXPECT_EQ(salvage().status, 0);
  switch_to(scratch() / "new");
  EXPECT_THAT(stored(), ElementsAre("one", "two"));
}

class Golden : public Maintenance, public testing::WithParamInterface<std::string> {
 protected:
  std::string records() {
    std::string all;
    for (const TopicInfo& topic : admin().list_topics()) {
      for (const PartitionInfo& partition : topic.partitions)
        all += runnel({"consume", topic.name, "--partition", std::to_string(partition.index),
                       "--json"})
                   .out;
    }
    return all;
  }
};

/// Later versions may print more fields.
void expect_all_of(const boost::json::value& then, const boost::json::value& now) {
  if (then.is_object()) {
    for (const auto& [name, value] : then.as_object()) {
      // A topic's count of records took in those that compaction had removed.
      if (name != "records") expect_all_of(value, now.at(name));
    }
  } else if (then.is_array()) {
    ASSERT_EQ(then.as_array().size(), now.as_array().size());
    for (std::size_t index = 0; index < then.as_array().size(); ++index)
      expect_all_of(then.at(index), now.at(index));
  } else {
    EXPECT_EQ(then, now);
  }
}

// tests/golden/README.md says what is in them.
TEST_P(Golden, OpensWholeAndStaysSoWhenItIsMerged) {
  const fs::path golden = golden_directory();
  fs::copy(golden / GetParam(), scratch() / "copy", fs::copy_options::recursive);
  EXPECT_EQ(verify_store(scratch() / "copy").problems, 0);
  switch_to(scratch() / "copy");
  const std::string before = records();
  const Strings printed = split_lines(runnel({"topic", "list", "--json"}).out +
                                      runnel({"group", "list", "--json"}).out + before);
  const Strings then = split_lines(read_file(golden / (GetParam() + ".jsonl")));
  ASSERT_EQ(printed.size(), then.size());
  for (std::size_t line = 0; line < then.size(); ++line)
    expect_all_of(boost::json::parse(then[line]), boost::json::parse(printed[line]));
  for (const TopicInfo& topic : admin().list_topics())
    EXPECT_EQ(topic.records(), stored(topic.name).size()) << topic.name;
  for (const TopicInfo& topic : admin().list_topics()) admin().compact_topic(topic.name);
  EXPECT_EQ(records(), before);
  EXPECT_EQ(verify_store(data()).problems, 0);
  store({"new"}, {}, "plain");
  EXPECT_EQ(stored("plain").back(), "new");
  if (const fs::path token = golden / (GetParam() + ".token"); exists(token)) {
    EXPECT_THAT(runnel({"consume", "*", "--token-file", token}).out,
                testing::Eq(as_lines(stored("plain"))));
  }
}

INSTANTIATE_TEST_SUITE_P(Store, Golden, testing::Values("version-1", "version-2"));

}  // namespace
}  // namespace runnel::test
