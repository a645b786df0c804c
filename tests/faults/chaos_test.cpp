// Real processes on a real small file system. RUNNEL_CHAOS_SECONDS sets how long it lasts.
#include <runnel/maintenance.h>

#include <csignal>
#include <random>
#include <thread>

#include "stream/io/ring.h"
#include "tests/support/loop_disk.h"

namespace runnel::test {
namespace {

using Clock = std::chrono::steady_clock;

/// The parameter says whether the writers are exclusive.
class Chaos : public LoopDiskTest, public testing::WithParamInterface<bool> {
 protected:
  struct Client {
    /// A writer's number, or a reader's group.
    std::string name;
    std::unique_ptr<Process> process;
    std::size_t fed = 0;
  };
  static Strings flags() { return {"--session-timeout", "1s"}; }

  void tend_writer(Client& writer) {
    if (writer.process && !writer.process->running()) retire_writer(writer);
    if (!writer.process) {
      Strings words{"produce", "t", "--print-acks", "--key-separator", ":"};
      if (GetParam()) words.emplace_back(random() % 40 == 0 ? "--take-over" : "--exclusive");
      writer = {fmt::format("w{} ", started++), std::make_unique<Process>(command(words))};
    }
    // Never more than a pipe holds, since the writer may be stopped.
    if (writer.fed > last_ack(*writer.process) + 1000) return;
    std::string lines;
    for (const std::string& value : numbered(writer.fed, writer.fed + 5, writer.name))
      lines += fmt::format("{}:{}\n", random() % 50, value);
    if (writer.process->feed(lines)) writer.fed += 5;
  }

  void retire_writer(Client& writer) {
    acked[writer.name] = last_ack(*writer.process);
    writer.process.reset();
  }

  void tend_reader(Client& reader) {
    if (reader.process && !reader.process->running()) retire_reader(reader);
    if (!reader.process)
      reader.process =
          std::make_unique<Process>(command({"consume", "t", "--follow", "--group", reader.name}));
  }

  void retire_reader(Client& reader) {
    const Finished result = reader.process->kill();
    EXPECT_THAT(result.err, testing::Not(HasSubstr("offsets ")));
    read_by[reader.name].push_back(split_lines(result.out));
    reader.process.reset();
  }

  Process& someone() {
    if (random() % 3 == 0) return *broker;
    return *(random() % 2 == 0 ? writers.at(random() % writers.size())
                               : readers.at(random() % readers.size()))
                .process;
  }

  void relent() {
    broker->resume();
    for (Client& writer : writers) writer.process->resume();
    for (Client& reader : readers) reader.process->resume();
    free_disk();
  }

  void cut_power() {
    broker->kill();
    for (Client& writer : writers) writer.process->kill();
    for (Client& reader : readers) reader.process->kill();
    lose_power();
  }

  void strike() {
    const auto choice = random() % 11;
    if (choice < 4) someone().kill();
    if (choice == 4 || choice == 5) someone().stop();
    if (choice == 6) fill_disk();
    if (choice == 7) cut_power();
    if (choice > 7) relent();
    if (broker->running()) return;
    Strings words = broker_command();
    std::ranges::copy(flags(), std::back_inserter(words));
    broker = std::make_unique<Process>(words);
  }

  /// Each writer's records are there from its first on, once, and in order within each partition.
  void check_topic() {
    std::map<std::string, std::set<std::size_t>> present;
    std::map<std::pair<std::string, std::uint32_t>, std::size_t> next;
    StreamReader in = reader();
    while (in.has_more_records()) {
      const RecordView record = in.read_record();
      const std::string value{record.value};
      const std::string writer = value.substr(0, value.find(' ') + 1);
      const std::size_t number = std::stoul(value.substr(writer.size()));
      ASSERT_TRUE(present[writer].insert(number).second) << value << " is repeated";
      ASSERT_GE(number, std::exchange(next[{writer, record.partition}], number))
          << value << " is out of order";
      all.insert(value);
    }
    for (const auto& [writer, count] : acked) {
      EXPECT_GE(present[writer].size(), count) << writer << "lost records";
      EXPECT_TRUE(present[writer].empty() ||
                  *present[writer].rbegin() + 1 == present[writer].size())
          << writer << "has a hole";
    }
  }

  /// The members go on until their groups have stored the end, and are then killed.
  void let_readers_finish() {
    EXPECT_TRUE(eventually([&] {
      for (Client& reader : readers) tend_reader(reader);
      return records_passed_by("a") == all.size() && records_passed_by("b") == all.size();
    })) << "a group has not stored its positions";
    for (Client& reader : readers) retire_reader(reader);
  }

  void check_group(const std::string& group) {
    const Finished rest = runnel({"consume", "t", "--group", group});
    EXPECT_EQ(rest.status, 0) << rest.err;
    EXPECT_EQ(rest.out.size(), 0) << "group " << group << " does not resume where it was";
    std::set<std::string> seen;
    for (const Strings& lines : read_by[group]) seen.insert(lines.begin(), lines.end());
    EXPECT_TRUE(seen == all) << "group " << group << " read " << seen.size() << " of "
                             << all.size();
  }

  unsigned seed = std::random_device{}();
  std::mt19937 random{seed};
  std::array<Client, 3> writers;
  std::array<Client, 4> readers{{{"a"}, {"a"}, {"b"}, {"b"}}};
  std::size_t started = 0;
  std::map<std::string, std::size_t> acked;
  std::map<std::string, std::vector<Strings>> read_by;
  std::set<std::string> all;
};

INSTANTIATE_TEST_SUITE_P(Writers, Chaos, testing::Bool(),
                         [](const auto& way) { return way.param ? "exclusive" : "shared"; });

TEST_P(Chaos, NothingIsLostRepeatedOrReordered) {
  SCOPED_TRACE(testing::Message{} << "seed " << seed);
  const char* const seconds = ::secure_getenv("RUNNEL_CHAOS_SECONDS");
  const auto end =
      Clock::now() + std::chrono::seconds{seconds == nullptr ? 15 : std::stol(seconds)};
  restart_broker(flags());
  admin().create_topic("t", {.partitions = 4, .segment_bytes = 64_KiB});
  std::size_t strikes = 0;
  for (auto next_strike = Clock::now() + 500ms; Clock::now() < end;
       std::this_thread::sleep_for(20ms)) {
    for (Client& writer : writers) tend_writer(writer);
    for (Client& reader : readers) tend_reader(reader);
    if (Clock::now() < next_strike) continue;
    strike();
    ++strikes;
    next_strike = Clock::now() + std::chrono::milliseconds{random() % 600};
  }
  relent();
  restart_broker(flags());
  for (Client& writer : writers) writer.process->finish();
  cut_power();
  for (Client& writer : writers) retire_writer(writer);
  start_broker(flags());

  check_topic();
  let_readers_finish();
  restart_broker(flags());
  for (const std::string group : {"a", "b"}) check_group(group);
  EXPECT_EQ(verify_store(data()).problems, 0);
  EXPECT_THAT(all, testing::Not(IsEmpty()));
  std::cout << strikes << " strikes, " << acked.size() << " writers, " << all.size()
            << " records\n";
}

using RingChaos = LoopDiskTest;

TEST_F(RingChaos, LargeFlushesOutliveKillsPowerCutsAndAFullDisk) {
  const auto value_of = [](std::size_t number) { return fmt::format("{:.<9999}", number); };
  const std::array<std::function<void(Process&)>, 4> strikes{
      [](Process& producer) { producer.kill(); }, [this](Process&) { restart_broker(); },
      [this](Process&) { fill_disk(); },
      [this](Process& producer) {
        broker->kill();
        producer.kill();
        lose_power();
        start_broker();
      }};
  for (const auto& strike : strikes) {
    admin().create_topic("t", {});
    Process producer{command({"produce", "t", "--print-acks", "--flush-interval", "1h"})};
    Process consumer{command({"consume", "t", "--follow"})};
    std::size_t fed = 0;
    const auto feed = [&](std::size_t count) {
      std::string lines;
      for (; count > 0; --count) lines += value_of(fed++) + '\n';
      return producer.feed(lines);
    };
    ASSERT_TRUE(eventually([&] {
      return feed(200) && last_ack(producer) > 0 && exists(ring_path(segment_files().back()));
    }));
    consumer.stop();
    feed(500);
    consumer.resume();
    ASSERT_TRUE(eventually([&] { return consumer.out().size() >= last_ack(producer) * 10'000; }));
    feed(300);
    const Strings read = split_lines(consumer.kill().out);
    strike(producer);
    feed(1000);
    producer.finish();
    free_disk();
    const Strings values = stored();
    EXPECT_GE(values.size(), last_ack(producer));
    for (std::size_t number = 0; number < values.size(); ++number)
      ASSERT_TRUE(values[number] == value_of(number)) << number;
    // Its last line may be cut short.
    ASSERT_GE(values.size(), read.size());
    EXPECT_TRUE(std::equal(read.begin(), read.end() - 1, values.begin()));
    admin().delete_topic("t");
    ASSERT_TRUE(eventually([&] { return is_empty(data() / "topics"); }));
  }
}

}  // namespace
}  // namespace runnel::test
