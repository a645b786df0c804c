// Stores and journals of older formats, opened on a machine that fails at each step.
#include <boost/algorithm/hex.hpp>
#include <fstream>
#include <list>
#include <sstream>

#include "broker/journal/follower.h"
#include "tests/sim/golden.h"
#include "tests/sim/scripted_fixture.h"
#include "tests/sim/sim_disk.h"

namespace runnel::sim {
namespace {

namespace fs = std::filesystem;

/// All records, and all positions of the group.
std::pair<std::vector<ValuesByPlace>, std::vector<Offset>> contents(World& world) {
  std::vector<ValuesByPlace> records;
  const auto page = std::move(world.machine.request<wire::TopicPageT>(wire::ListTopicsT{}).value());
  std::vector<Offset> positions;
  for (const auto& state : page.topics) {
    History& topic = world.add_topic(*state);
    topic.holds_copies = true;
    records.emplace_back()[{0, topic.topic.info.records()}] = "its count";
    // The simulation's reader can check the holes only of records that it has written itself.
    if (topic.topic.info.compact) continue;
    records.push_back(read_to_the_end(world, topic)->values);
    for (const std::string group : {"readers", "g"})
      std::ranges::copy(positions_of(world, group, topic), std::back_inserter(positions));
  }
  return {records, positions};
}

class Migration : public testing::TestWithParam<const char*> {};

TEST_P(Migration, LosesNothingToAPowerLossAtAnyStep) {
  const fs::path golden = fs::path{GOLDEN_DIRECTORY} / GetParam();
  const auto expected = [&] {
    World world{0};
    install(world.machine, golden);
    EXPECT_TRUE(world.machine.start_broker());
    return contents(world);
  }();
  ASSERT_THAT(expected.first, testing::Contains(testing::SizeIs(testing::Ge(10))));
  ASSERT_THAT(expected.second, testing::Contains(testing::Gt(0)));
  for (int step = 0;; ++step) {
    World world{static_cast<std::uint64_t>(step)};
    Machine& machine = world.machine;
    install(machine, golden);
    machine.storage.before_change = [&machine, left = std::make_shared<int>(step)] {
      if ((*left)-- == 0) machine.lose_power();
    };
    std::ignore = machine.start_broker();
    machine.storage.before_change = nullptr;
    if (machine.broker_runs()) {
      EXPECT_GT(step, 10);
      break;
    }
    ASSERT_TRUE(machine.start_broker()) << "step " << step;
    ASSERT_EQ(contents(world), expected) << "step " << step;
  }
}

INSTANTIATE_TEST_SUITE_P(Catalog, Migration,
                         testing::Values("version-1", "version-1-killed", "version-2"));

/// The journal of 0.2.0, and brokers that go as far as to take the lead.
class OldJournal {
 public:
  explicit OldJournal(std::uint64_t seed) : machine{seed} {
    const fs::path golden = fs::path{GOLDEN_DIRECTORY} / "version-2-journal";
    install(machine, golden / "data");
    install(machine, golden / "catalog0", "/catalog0");
    std::ifstream dump{golden / "postgres.sql"};
    JournalServer::Tables tables;
    for (std::string line; std::getline(dump, line);) {
      std::istringstream row{line};
      std::int64_t stamp = 0;
      std::string text;
      if (std::ranges::count(line, '\t') == 3) {
        row >> tables.id.emplace() >> tables.version >> tables.epoch >> tables.snapshot;
        tables.version /= 1000;
      } else if (std::uint64_t position = 0; row >> position >> stamp >> text) {
        tables.entries.push_back({position, static_cast<std::uint64_t>(stamp),
                                  boost::algorithm::unhex(text.substr(text.find('x') + 1))});
      }
    }
    machine.journal.load(std::move(tables));
  }

  /// Returns its catalog's version and rows, or nothing if it fails. With no `patience` it only
  /// follows.
  std::string step(std::size_t index, std::optional<Duration> patience) try {
    machine.run_for({});
    Process process{machine};
    const broker::Config config{
        .data_directory = "/data",
        .catalog_directory = fmt::format("/catalog{}", index),
        .sqlite_vfs = mount_for_sqlite(machine.storage, process.life, index),
        .later_migrations = machine.later_migrations,
        .journal = machine.journal.client_for(process.life)};
    EXPECT_EQ(broker::Follower(config, process.disk()).step(patience).has_value(),
              patience.has_value());
    machine.storage.before_change = nullptr;
    return rows_in(index, config.sqlite_vfs);
  } catch (const Error& error) {
    machine.storage.before_change = nullptr;
    last_failure = error.what();
    return "";
  }

  std::string rows_of_copy(std::size_t index) {
    const Process process{machine};
    return rows_in(index, mount_for_sqlite(machine.storage, process.life, index));
  }

  std::string last_failure;
  Machine machine;

 private:
  [[nodiscard]] std::string rows_in(std::size_t index, const std::string& vfs) const {
    const fs::path path = fs::path{fmt::format("/catalog{}", index)} / broker::catalog_file;
    broker::Catalog copy{path, vfs, path, machine.later_migrations};
    broker::Database& database = copy.database();
    std::list<std::string> statements{"PRAGMA user_version"};
    for (auto columns = database.query(
             "SELECT printf('SELECT quote(%s) FROM %s', c.name, t.name) FROM sqlite_master t, "
             "pragma_table_info(t.name) c WHERE t.type = 'table' AND t.name != 'journal'");
         columns.step();)
      statements.push_back(columns.get<std::string>(0));
    std::string text;
    for (const std::string& statement : statements) {
      for (auto rows = database.query(statement.c_str()); rows.step();)
        text += fmt::format("{}: {}\n", statement, rows.get<std::string>(0));
    }
    return text;
  }
};

TEST(JournalUpgrade, LeavesTheOldJournalOrTheNewAtAPowerLossAtAnyStep) {
  const std::string before = OldJournal{0}.step(0, std::nullopt);
  const std::string after = OldJournal{0}.step(0, 1s);
  ASSERT_THAT(before, testing::StartsWith("PRAGMA user_version: 2"));
  ASSERT_THAT(after, testing::AllOf(testing::HasSubstr("'warm'"), testing::Ne(before)));
  std::set<std::string> outcomes;
  for (std::size_t step = 0;; ++step) {
    OldJournal journal{step};
    const std::size_t first = step % 2;
    journal.machine.storage.before_change = [&journal,
                                             left = std::make_shared<std::size_t>(step / 2)] {
      if ((*left)-- == 0) journal.machine.lose_power();
    };
    if (journal.step(first, 1s) == after && first == 1) break;
    const std::string followed = journal.step(first, std::nullopt);
    outcomes.insert(followed);
    ASSERT_EQ(journal.step(1 - first, std::nullopt), followed) << "step " << step;
    for (const std::size_t index : {1 - first, first})
      ASSERT_EQ(journal.step(index, 1s), after) << "step " << step;
  }
  EXPECT_EQ(outcomes, (std::set{before, after}));
}

TEST(JournalUpgrade, LeavesTheOldJournalOrTheNewWhicheverCallToItFails) {
  const std::string before = OldJournal{0}.step(0, std::nullopt);
  const std::string after = OldJournal{0}.step(0, 1s);
  std::set<std::string> outcomes;
  // A call fails before or after it takes effect, as the seed decides.
  constexpr std::size_t seeds_for_each_call = 8;
  for (std::size_t seed = 0;; ++seed) {
    OldJournal journal{seed};
    std::size_t calls = 0;
    journal.machine.journal.fails = [&](const Life&) {
      return calls++ == seed / seeds_for_each_call;
    };
    if (journal.step(0, 1s) == after) break;
    journal.machine.journal.fails = nullptr;
    outcomes.insert(journal.step(1, std::nullopt));
    for (const std::size_t index : {1, 0}) ASSERT_EQ(journal.step(index, 1s), after) << seed;
  }
  EXPECT_EQ(outcomes, (std::set{before, after}));
}

TEST(JournalUpgrade, StandbyReplaysSeveralUpgradesFromAnyCopyDespiteAPowerLossAtAnyStep) {
  for (std::size_t step = 0;; ++step) {
    OldJournal journal{step};
    // Broker 0 has a copy of version 2, and broker 1 has none, and so starts from the snapshot.
    const std::size_t standby = step % 2;
    ASSERT_NE(journal.step(1 - standby, 1s), "");
    journal.machine.release_new_version();
    const std::string upgraded = journal.step(1 - standby, 1s);
    ASSERT_THAT(upgraded, testing::HasSubstr("FROM later_0"));
    journal.machine.storage.before_change = [&journal,
                                             left = std::make_shared<std::size_t>(step / 2)] {
      if ((*left)-- == 0) journal.machine.lose_power();
    };
    if (journal.step(standby, std::nullopt) == upgraded && standby == 1) break;
    ASSERT_EQ(journal.step(standby, std::nullopt), upgraded) << "step " << step;
  }
}

TEST(JournalUpgrade, BrokerThatIsTooOldChangesNeitherItsCopyNorTheJournal) {
  OldJournal journal{0};
  const std::string known = journal.step(0, 1s);
  journal.machine.release_new_version();
  const std::string upgraded = journal.step(1, 1s);
  const auto later = std::exchange(journal.machine.later_migrations, {});
  EXPECT_EQ(journal.step(0, 1s), "");
  EXPECT_THAT(journal.last_failure, testing::EndsWith("upgrade this broker"));
  EXPECT_EQ(journal.rows_of_copy(0), known);
  journal.machine.later_migrations = later;
  EXPECT_EQ(journal.step(0, 1s), upgraded);
}

TEST(JournalUpgrade, MigrationThatFailsLeavesTheJournalToTheOlderVersion) {
  OldJournal journal{0};
  const std::string known = journal.step(0, 1s);
  journal.machine.later_migrations = {"DELETE FROM flushes; UPDATE host SET only = 1;"};
  EXPECT_EQ(journal.step(0, 1s), "");
  journal.machine.later_migrations.clear();
  for (const std::size_t index : {0, 1}) EXPECT_EQ(journal.step(index, 1s), known);
}

}  // namespace
}  // namespace runnel::sim
