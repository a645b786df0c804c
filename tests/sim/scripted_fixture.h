#pragma once

#include <gmock/gmock.h>

#include "tests/sim/atomic_actors.h"
#include "tests/sim/audits.h"
#include "tests/sim/writer_actor.h"

namespace runnel::sim {

/// One topic and one writer on the simulated machine, for faults that are placed exactly.
class Scripted : public testing::Test {
 protected:
  Scripted() { world.always_excused = {ErrorCode::broker_unavailable, ErrorCode::io_error}; }

  void start(const TopicSettings& settings = {}) {
    ASSERT_TRUE(machine.start_broker());
    history = &add_topic("t", settings);
    new_writer();
  }
  History& add_topic(const std::string& name, const TopicSettings& settings = {}) {
    return world.add_topic(machine.create_topic(name, settings).value());
  }
  void new_writer() { writer.emplace(world, *history, WriterOptions{.flush_bytes = 1}); }

  void write(std::uint64_t records) {
    writer->write(records);
    ASSERT_TRUE(machine.run_until([&] { return writer->idle(); }));
  }

  void power_cycle() {
    machine.lose_power();
    world.put_unsynced_at_risk();
    ASSERT_TRUE(machine.start_broker());
  }
  void restart() {
    ASSERT_TRUE(machine.stop_broker());
    ASSERT_TRUE(machine.start_broker());
  }

  /// Checks the topic against its history, and returns how many records it has.
  std::size_t audit() { return audit_topic(world, *history); }
  TopicInfo state() { return describe(world, *history); }
  void alter(const TopicSettings& settings) {
    history->allow(settings);
    wire::AlterTopicT request;
    request.name = "t";
    request.settings = to_wire(settings);
    machine.request<wire::TopicStateT>(std::move(request)).value();
  }

  [[nodiscard]] static bool is_segment(const Inode& file) { return file.is_segment(); }
  [[nodiscard]] bool is_log(const Inode& file) const {
    return &file == machine.storage.find("/data/catalog.db-wal").get();
  }
  [[nodiscard]] std::vector<std::string> segments() const {
    return machine.storage.paths_under("/data/topics/" + history->topic.info.id.to_string());
  }
  [[nodiscard]] bool has_mandate() const {
    return std::ranges::any_of(segments(),
                               [](const auto& path) { return path.ends_with(".lease"); });
  }
  [[nodiscard]] Storage::Node only_segment() const {
    return machine.storage.find(segments().at(0));
  }

  World world{1};
  Machine& machine = world.machine;
  History* history = nullptr;
  std::optional<WriterActor> writer;
};

}  // namespace runnel::sim
