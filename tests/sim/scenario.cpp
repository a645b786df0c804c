#include "tests/sim/scenario.h"

#include <algorithm>

#include "stream/logging.h"

namespace runnel::sim {
namespace {

constexpr int episodes = 4;

class Scenario {
 public:
  explicit Scenario(std::uint64_t seed) : machine_{seed} {}

  std::size_t run() {
    // The very first start can be cut short too.
    if (one_in(8)) crash_within(60, [this] { lose_power(); });
    std::ignore = machine_.start_broker();
    heal();
    create_topics();
    for (int episode = 0; episode < episodes; ++episode) {
      revive();
      for (std::uint64_t faults = 1 + below(3); faults > 0; --faults) {
        for (const auto& writer : writers_) writer->write(below(25));
        machine_.run_for(up_to(40ms));
        inject_fault();
        if (one_in(3)) change_topics();
        machine_.run_for(up_to(one_in(4) ? 5s : 100ms));
        if (one_in(2)) revive();
      }
      heal();
      audit();
    }
    finish();
    return std::hash<std::int64_t>{}(machine_.scheduler.now().count()) ^ chance()();
  }

 private:
  History& add_topic(const std::string& name, TopicSettings settings, Loses loses) {
    settings.segment_bytes = 4_KiB << below(4);
    return topics_
        .try_emplace(name, from_wire(machine_.create_topic(name, settings).value()), loses)
        .first->second;
  }

  void create_topics() {
    machine_.relays = [] { return one_in(3); };
    for (const std::string name : {"durable", "copy1", "copy2"})
      add_topic(name, {.partitions = 3}, Loses::nothing);
    add_topic("buffered", {.partitions = 2, .durability = Durability::buffered},
              Loses::unsynced_on_power_loss);
    add_topic("trimmed", {.retain_bytes = 3_KiB}, Loses::its_oldest);
  }

  /// Starts whatever is dead.
  void revive() {
    machine_.run_for({});
    if (!machine_.broker_runs()) {
      const Status failure = machine_.start_broker();
      expect(!failure || failure->code() != ErrorCode::damaged, "the broker refuses its store: {}",
             failure ? failure->what() : "");
    }
    const auto is_dead = [](const auto& actor) { return !actor || !actor->life->alive; };
    const std::array written{"durable", "durable", "buffered", "trimmed"};
    for (std::size_t index = 0; index < writers_.size(); ++index) {
      if (!is_dead(writers_.at(index))) continue;
      writers_.at(index) = std::make_unique<WriterActor>(
          machine_, topics_.at(written.at(index)),
          WriterOptions{.flush_bytes = 1 + below(1500),
                        .flush_interval = std::chrono::milliseconds{below(20)}});
    }
    for (std::size_t index = 0; index < readers_.size(); ++index) {
      if (!is_dead(readers_.at(index))) continue;
      retire(readers_.at(index));
      readers_.at(index) = make_reader(index);
    }
  }

  std::unique_ptr<ReaderActor> make_reader(std::size_t index) {
    if (index >= first_copier) {
      return std::make_unique<CopierActor>(
          machine_, topics_.at("durable"),
          std::array<const History*, 2>{&topics_.at("copy1"), &topics_.at("copy2")});
    }
    const std::array read{"durable", "durable", "durable", "buffered", "trimmed"};
    return std::make_unique<ReaderActor>(machine_, topics_.at(read.at(index)),
                                         ReaderOptions{.group = index < 2 ? "members" : "",
                                                       .until = Until::never,
                                                       .read_ahead_bytes = 1 + below(8_KiB)});
  }

  /// Keeps what a member of the group has read, and the positions that it was told are stored.
  void retire(const std::unique_ptr<ReaderActor>& reader) {
    if (!reader || (reader != readers_[0] && reader != readers_[1])) return;
    for (const auto& values : reader->values) read_by_members_.insert(values.begin(), values.end());
    for (const auto& lane : reader->lanes()) {
      Offset& confirmed = confirmed_positions_.at(lane->name->index);
      confirmed = std::max(confirmed, lane->stored);
    }
  }

  Life& someone() {
    if (one_in(2)) return machine_.broker_life();
    return one_in(2) ? *writers_.at(below(writers_.size()))->life
                     : *readers_.at(below(readers_.size()))->life;
  }

  void lose_power() {
    machine_.lose_power();
    for (auto& [name, history] : topics_) history.power_was_lost();
    failed_a_sync_ = false;
  }

  /// Between two changes to the disk, whoever makes them.
  void crash_within(std::uint64_t changes, const Task& crash) {
    machine_.storage.before_change = [this, crash,
                                      left = std::make_shared<std::uint64_t>(below(changes))] {
      if ((*left)-- > 0) return;
      machine_.storage.before_change = nullptr;
      crash();
    };
  }

  void inject_fault() {
    Storage& storage = machine_.storage;
    const auto sometimes = [odds = 1 + below(30),
                            left = std::make_shared<std::uint64_t>(1 + below(3))](const Inode&) {
      if (*left == 0 || !one_in(odds)) return false;
      --*left;
      return true;
    };
    const std::vector<std::pair<std::string_view, Task>> faults{
        {"power loss", [&] { lose_power(); }},
        {"power loss inside an operation", [&] { crash_within(300, [this] { lose_power(); }); }},
        {"kill", [&] { machine_.kill(someone()); }},
        {"kill inside an operation",
         [&] { crash_within(300, [this] { machine_.kill(someone()); }); }},
        {"clean stop",
         [&] { std::ignore = machine_.broker_runs() ? machine_.stop_broker() : Status{}; }},
        {"pause",
         [&] {
           someone().paused_until = machine_.scheduler.now() + up_to(3 * Machine::session_timeout);
         }},
        {"cut connections", [&] { machine_.network.cut(); }},
        {"lost answers", [&] { machine_.network.lose_answers(); }},
        {"failing writes", [&] { storage.fails_write = sometimes; }},
        {"failing syncs", [&] { storage.fails_sync = sometimes, failed_a_sync_ = true; }},
        {"full disk",
         [&] {
           storage.capacity = storage.used_bytes() + below(30_KiB) -
                              (one_in(2) ? 0 : std::min(8_MiB, storage.used_bytes()));
         }},
        {"read-only disk", [&] { storage.read_only = true; }},
        {"clock jump", [&] { machine_.scheduler.clock_error = one_in(2) ? 24h : -24h; }}};
    const auto& [name, inject] = faults.at(below(faults.size()));
    log(LogLevel::info, "fault: {}", name);
    inject();
  }

  /// Makes or deletes a topic while the fault is at work, and notes what was promised.
  void change_topics() {
    if (spare_topics_.empty() || one_in(2)) {
      const std::string name = fmt::format("spare/{}", ++spares_made_);
      auto made = machine_.create_topic(name, {});
      if (made.error() == nullptr) spare_topics_[name] = made.value().key;
    } else if (const auto doomed = spare_topics_.extract(spare_topics_.begin());
               machine_.request(wire::DeleteTopicT{.topic = doomed.mapped()}).error() == nullptr) {
      deleted_topics_.insert(doomed.key());
    }
  }

  void heal() {
    Storage& storage = machine_.storage;
    failed_a_sync_ = failed_a_sync_ || storage.fails_sync;
    storage.capacity = UINT64_MAX;
    storage.read_only = false;
    storage.fails_write = storage.fails_sync = nullptr;
    storage.before_change = nullptr;
    machine_.run_for({});
    if (!machine_.broker_runs()) {
      const Status failure = machine_.start_broker();
      expect(!failure, "the broker does not start: {}", failure ? failure->what() : "");
    }
    // Long enough for the broker to come out of a pause, and to reopen its catalog.
    machine_.run_for(
        std::max<Duration>(machine_.broker_life().paused_until - machine_.scheduler.now(), {}) +
        300ms);
  }

  void audit() {
    const std::vector<std::uint64_t> buffered = topics_.at("buffered").committed_counts();
    for (const std::string name : {"durable", "buffered", "trimmed"}) {
      History& history = topics_.at(name);
      const std::vector<std::uint64_t> committed = history.committed_counts();
      const std::size_t seen = history.seen().size();
      const auto reader = read_to_the_end(machine_, history);
      history.audit(reader->values, committed);
      if (name == "durable") durable_ = reader->values;
      expect(name != "durable" || count(durable_) >= seen,
             "records that were seen were lost from {}", name);
    }
    const wire::TopicStateT trimmed =
        machine_.request<wire::TopicStateT>(wire::DescribeTopicT{.name = "trimmed"}).value();
    expect(trimmed.first_offsets[0] == 0 || trimmed.bytes >= 3_KiB, "retention deleted too much");
    audit_groups();
    for (const auto& [name, key] : spare_topics_) expect(exists(name), "topic {} was lost", name);
    for (const std::string& name : deleted_topics_)
      expect(!exists(name), "deleted topic {} is back", name);
    machine_.run_for(600ms);
    if (!failed_a_sync_) topics_.at("buffered").synced(buffered);
  }

  static std::size_t count(const std::vector<std::vector<std::string>>& partitions) {
    std::size_t records = 0;
    for (const auto& values : partitions) records += values.size();
    return records;
  }

  bool exists(const std::string& topic) {
    return machine_.request<wire::TopicStateT>(wire::DescribeTopicT{.name = topic}).error() ==
           nullptr;
  }

  std::vector<Offset> positions_of(const std::string& group) {
    auto described = machine_.request<wire::GroupT>(wire::DescribeGroupT{.name = group});
    const Error* const error = described.error();
    return error != nullptr && error->code() == ErrorCode::unknown_group
               ? std::vector<Offset>(3)
               : described.value().topics.at(0)->positions;
  }

  void audit_groups() {
    for (const auto& reader : readers_) retire(reader);
    const std::array confirmed = confirmed_positions_;
    const std::vector<Offset> members = positions_of("members");
    for (const auto& reader : readers_) retire(reader);
    const auto& inputs = topics_.at("durable").seen();
    for (std::uint32_t partition = 0; partition < members.size(); ++partition) {
      expect(members[partition] >= confirmed.at(partition), "a stored position was lost");
      for (Offset offset = 0; offset < members[partition]; ++offset) {
        const auto input = inputs.find({partition, offset});
        expect(input != inputs.end() && read_by_members_.contains(input->second),
               "the group skipped offset {}", offset);
      }
    }
    for (const std::string name : {"copy1", "copy2"}) audit_copy(topics_.at(name));
  }

  // The copiers keep partitions and order, so a copy must be its input up to their position.
  void audit_copy(History& copy) {
    const std::vector<Offset> before = positions_of("copiers");
    const auto values = read_to_the_end(machine_, copy)->values;
    const std::vector<Offset> after = positions_of("copiers");
    const auto& inputs = topics_.at("durable").seen();
    for (std::uint32_t partition = 0; partition < values.size(); ++partition) {
      expect(values[partition].size() >= before[partition],
             "the output of an atomic commit was lost");
      expect(values[partition].size() <= after[partition],
             "the output of an atomic commit is repeated, or came without its position");
      for (Offset offset = 0; offset < values[partition].size(); ++offset) {
        const auto input = inputs.find({partition, offset});
        expect(input != inputs.end() && input->second == values[partition][offset],
               "{} is not a copy at offset {}", copy.topic.info.name, offset);
      }
    }
  }

  /// With no more faults, everyone must get to the end, and deleting must leave no file behind.
  void finish() {
    const auto all_idle = [this] {
      return std::ranges::all_of(
          writers_, [](const auto& writer) { return writer->idle() || !writer->life->alive; });
    };
    revive();
    expect(machine_.run_until(all_idle), "a writer is stuck");
    audit();
    const auto all_read = [this] {
      for (const std::string group : {"members", "copiers"}) {
        if (!std::ranges::equal(positions_of(group), durable_, {}, {},
                                &std::vector<std::string>::size))
          return false;
      }
      return true;
    };
    for (int second = 0; !all_read(); ++second) {
      expect(second < 60, "a group is stuck");
      machine_.run_for(1s);
      revive();
      // A writer that was killed may have had one more notification on its way.
      durable_ = read_to_the_end(machine_, topics_.at("durable"))->values;
    }
    audit_groups();

    for (const auto& writer : writers_) machine_.kill(*writer->life);
    for (const auto& reader : readers_) machine_.kill(*reader->life);
    for (const auto& [name, history] : topics_)
      machine_.request(wire::DeleteTopicT{.topic = history.topic.key}).value();
    crash_within(100, [this] { lose_power(); });
    machine_.run_for(up_to(20ms));
    heal();
    expect(machine_.run_until([this] { return machine_.storage.list("/data/topics").empty(); }),
           "deleted topics left files behind");
  }

  static constexpr std::size_t first_copier = 5;

  Machine machine_;
  std::map<std::string, History> topics_;
  std::array<std::unique_ptr<WriterActor>, 4> writers_;
  std::array<std::unique_ptr<ReaderActor>, 7> readers_;
  std::vector<std::vector<std::string>> durable_;
  std::set<std::string> read_by_members_;
  std::array<Offset, 3> confirmed_positions_{};
  std::map<std::string, std::uint64_t> spare_topics_;
  std::set<std::string> deleted_topics_;
  int spares_made_ = 0;
  /// Since the machine started. Buffered records may then be lost however old they are.
  bool failed_a_sync_ = false;
};

}  // namespace

std::unique_ptr<ReaderActor> read_to_the_end(Machine& machine, History& history) {
  auto reader =
      std::make_unique<ReaderActor>(machine, history, ReaderOptions{.until = Until::current_end});
  expect(machine.run_until([&] { return reader->ended(); }), "a reader of {} is stuck: {}",
         history.topic.info.name,
         reader->errors.empty() ? "it has no error" : reader->errors.back().what());
  machine.kill(*reader->life);
  return reader;
}

std::size_t run_scenario(std::uint64_t seed) { return Scenario{seed}.run(); }

}  // namespace runnel::sim
