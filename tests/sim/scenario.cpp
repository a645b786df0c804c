#include "tests/sim/scenario.h"

#include "stream/base/logging.h"
#include "tests/sim/atomic_actors.h"
#include "tests/sim/audits.h"
#include "tests/sim/backup.h"
#include "tests/sim/cast.h"
#include "tests/sim/faults.h"
#include "tests/sim/twin.h"
#include "tests/sim/user_keeper.h"
#include "tests/sim/writer_actor.h"

namespace runnel::sim {
namespace {

/// Leaves a threshold as in real use, or makes it small enough to be reached.
template <class T>
void shrink(T& value, std::uint64_t least, std::uint64_t most) {
  if (!one_in(4)) value = static_cast<T>(least + below(most - least + 1));
}

IoThresholds some_io_thresholds() {
  IoThresholds thresholds;
  shrink(thresholds.writes_before_owning, 1, 4);
  if (one_in(2)) {
    thresholds.large_flush_bytes = 1 + below(600);
    thresholds.ring_worthy_bytes = below(12_KiB);
    thresholds.ring_period = 20ms + up_to(1s);
    thresholds.ring_bytes = (1 + below(8)) * format::block_bytes;
    thresholds.rings_per_client = 1 + below(2);
    thresholds.most_allocated_ahead = below(16_KiB);
  }
  shrink(thresholds.compressed_inline_bytes, 0, 500);
  shrink(thresholds.syncs_before_zeros, 0, 3);
  thresholds.most_zeros_ahead = below(8_KiB);
  return thresholds;
}

void shrink_for_rewriting(broker::Thresholds& thresholds) {
  thresholds.rewrite_interval = up_to(one_in(2) ? 300ms : 3s);
  thresholds.longest_uncompacted = 1s + up_to(10s);
  thresholds.least_flushes_to_merge = 1 + below(8);
  thresholds.merged_batch_bytes = 100 + below(500);
  thresholds.merged_flush_bytes = 500 + below(3000);
  shrink(thresholds.flushes_per_rewrite, 2, 30);
  shrink(thresholds.bytes_per_rewrite, 500, 20_KiB);
  shrink(thresholds.key_map_bytes, 400, 3000);
  shrink(thresholds.flushes_per_recount, 0, 10);
}

void add_cold_store(Machine& machine) {
  broker::Thresholds& thresholds = machine.thresholds;
  thresholds.cold_block_bytes = one_in(2) ? 64_KiB : 1_KiB + below(8_KiB);
  // The largest read must fit.
  machine.cold_cache_bytes = std::max(160_KiB, thresholds.cold_block_bytes * (4 + below(4)));
  thresholds.cold_part_bytes = 500 + below(20_KiB);
  shrink(thresholds.cold_blocks_ahead, 1, 3);
  shrink(thresholds.uploads_at_once, 1, 2);
  // Longer than a broker is ever paused.
  thresholds.late_request_time = 5 * Machine::session_timeout;
}

broker::Thresholds some_thresholds(bool rewrites) {
  broker::Thresholds thresholds{.rewrite_interval = 1h, .clock_probation = 20s};
  if (rewrites) shrink_for_rewriting(thresholds);
  shrink(thresholds.flushes_per_search, 1, 30);
  shrink(thresholds.bytes_per_search, 0, 20_KiB);
  shrink(thresholds.ballast_bytes, 64_KiB, 256_KiB);
  shrink(thresholds.log_pages_per_fold, 10, 200);
  shrink(thresholds.cached_catalog_pages, 10, 30);
  shrink(thresholds.flushes_per_checkpoint, 1, 12);
  shrink(thresholds.offsets_per_reservation, 1, 100);
  shrink(thresholds.running_syncs, 1, 2);
  shrink(thresholds.flushes_per_scan, 1, 20);
  shrink(thresholds.notifications_per_scan, 1, 20);
  shrink(thresholds.flushes_per_chore, 1, 20);
  shrink(thresholds.runs_per_chore, 1, 8);
  shrink(thresholds.letters_per_trip, 1, 8);
  shrink(thresholds.bytes_per_trip, 1, 2_KiB);
  shrink(thresholds.files_per_removal, 1, 4);
  shrink(thresholds.topics_per_page, 1, 3);
  shrink(thresholds.topics_balanced_together, 0, 3);
  shrink(thresholds.journal_bytes_per_snapshot, 1, 20_KiB);
  shrink(thresholds.entries_per_read, 2, 20);
  shrink(thresholds.entries_per_trim, 1, 20);
  if (one_in(4)) {
    thresholds.writers = 33;  // The most that a cast needs at once.
    thresholds.lost_writer_memory = up_to(10s);
  }
  return thresholds;
}

class Scenario {
 public:
  explicit Scenario(std::uint64_t seed) : world_{seed} {}

  std::size_t run() {
    set_up();
    for (std::uint64_t episodes = 1 + below(3); episodes > 0; --episodes) {
      cast_->revive();
      for (std::uint64_t faults = 1 + below(3); faults > 0; --faults) suffer();
      heal();
      if (episodes > 1) audit();
    }
    if (one_in(4)) read_through_rot();
    come_to_rest();
    if (one_in(2)) restart_at_rest();
    for (Actor* actor : cast_->actors()) machine_.kill(*actor->life);
    if (machine_.cold_cache_bytes > 0 && !machine_.plans_journal && one_in(3)) empty_a_snapshot();
    delete_everything();
    return std::hash<std::int64_t>{}(machine_.scheduler.now().count()) ^ chance()();
  }

 private:
  void set_up() {
    const bool rewrites = one_in(2);
    machine_.thresholds = some_thresholds(rewrites);
    if (one_in(3)) add_cold_store(machine_);
    // Flushes are merged before they go cold.
    world_.rewrites = rewrites || machine_.cold_cache_bytes > 0;
    if (world_.rewrites && !rewrites) machine_.thresholds.merged_flush_bytes = 500 + below(3000);
    machine_.auto_create = one_in(2);
    machine_.plans_journal = one_in(6);
    machine_.uses_journal = machine_.plans_journal && !one_in(4);
    if (one_in(4)) machine_.topic_defaults.compression = Compression::zstd;
    machine_.io_thresholds = some_io_thresholds();
    machine_.storage.has_direct_writes = !one_in(10);
    machine_.storage.reads_lag = machine_.shared_file_system = one_in(5);
    if (machine_.thresholds.writers != broker::Thresholds{}.writers)
      world_.always_excused = {ErrorCode::limit_exceeded};
    // The very first start can be cut short too.
    if (one_in(8)) faults_.crash_within(60, [this] { faults_.lose_power(); });
    std::ignore = machine_.start_broker();
    faults_.heal();
    machine_.relays = [tenths = one_of<std::uint64_t>({0, 3, 3, 10})] {
      return below(10) < tenths;
    };
    world_.has_exclusive_writers = one_in(3);
    world_.committers_may_lend = true;
    if (one_in(3)) users_.emplace(world_);
    cast_.emplace(world_, operator_);
  }

  Life& someone() {
    const std::vector<Actor*> actors = cast_ ? cast_->actors() : std::vector<Actor*>{};
    return actors.empty() || one_in(2) ? machine_.broker_life()
                                       : *actors[below(actors.size())]->life;
  }

  void give_work() {
    for (Actor* actor : cast_->actors()) {
      actor->write(below(one_in(4) ? 120 : 25));
      if (one_in(10)) actor->surprise();
    }
  }

  void suffer() {
    const bool fault_comes_first = one_in(3);
    if (!fault_comes_first) give_work();
    machine_.run_for(up_to(one_in(4) ? 400ms : 40ms));
    faults_.inject_one();
    if (fault_comes_first) give_work();
    machine_.run_for(up_to(one_in(2) ? 20ms : 100ms));
    for (std::uint64_t count = below(most_operations_ + 1); count > 0; --count)
      operator_.do_something();
    for (std::uint64_t count = users_ ? below(3) : 0; count > 0; --count) users_->do_something();
    machine_.run_for(up_to(one_in(4) ? 5s : 100ms));
    if (one_in(2)) {
      faults_.revive_broker();
      cast_->revive();
    }
  }

  void heal() {
    faults_.heal();
    if (users_) users_->settle();
    operator_.settle();
  }

  void audit(bool at_rest = false) {
    log(LogLevel::info, "auditing");
    std::vector<std::pair<History*, History::Promised>> buffered;
    for (History* topic : world_.living_topics()) {
      if (topic->buffered()) buffered.emplace_back(topic, topic->promised());
      audit_topic(world_, *topic, at_rest);
      audit_commit_times(world_, *topic);
      if (one_in(6)) audit_event_window(world_, *topic);
    }
    audit_groups(world_);
    cast_->audit(at_rest);
    if (buffered.empty()) return;
    machine_.run_for(600ms);
    for (const auto& [topic, promised] : buffered) topic->synced(promised);
  }

  /// Each reader must get its records or hear of the damage, whichever bit is hit.
  void read_through_rot() {
    log(LogLevel::info, "reading through rot");
    if (one_in(3)) {
      faults_.rot_segment();
    } else {
      std::ignore = machine_.stop_broker();
      faults_.rot_catalog();
      faults_.revive_broker();
    }
    for (const History* topic : world_.living_topics()) {
      if (machine_.broker_runs()) read_to_the_end(world_, *topic, {.skip_damage = one_in(2)});
    }
    heal();
  }

  /// With no more faults, it must come to hold. Clients that end meanwhile are replaced.
  void await(std::string_view otherwise, const std::function<bool()>& done) {
    const Duration limit = machine_.scheduler.now() + 120s;
    for (Duration step = 100ms; cast_->revive(), !done(); step += step / 2) {
      expect(machine_.scheduler.now() < limit, "{}", otherwise);
      machine_.run_for(step);
    }
  }

  bool is_all_read(const History& topic) {
    const TopicInfo state = describe(world_, topic);
    for (const std::string& group : cast_->groups_on(topic)) {
      if (!std::ranges::equal(positions_of(world_, group, topic), state.partitions, {}, {},
                              &PartitionInfo::end_offset))
        return false;
    }
    return std::ranges::all_of(cast_->actors(), [&](const Actor* actor) {
      const auto* const reader = dynamic_cast<const ReaderActor*>(actor);
      return reader == nullptr || reader->has_caught_up(state);
    });
  }

  void compact_to_the_end(const History& topic) {
    wire::CompactTopicT request{.topic = topic.topic.key};
    const std::vector<PartitionInfo> ends = describe(world_, topic).partitions;
    await("a compaction is stuck", [&] {
      auto answer = machine_.request<wire::CompactingT>(request);
      request.goal = answer ? answer.value().goal : 0;
      return answer && answer.value().done;
    });
    if (!describe(world_, topic).compact) return;
    ValuesByPlace read = read_to_the_end(world_, topic)->values;
    std::erase_if(read, [&](const auto& entry) {
      return entry.first.second >= ends.at(entry.first.first).end_offset;
    });
    expect(!topic.repeats_a_key(read), "compaction has left a key twice in {}",
           topic.topic.info.name);
  }

  void come_to_rest() {
    log(LogLevel::info, "coming to rest");
    await("a writer is stuck",
          [this] { return std::ranges::all_of(cast_->actors(), &Actor::idle); });
    await("a queue is stuck", [this] { return cast_->has_emptied_its_queue(); });
    for (const History* topic : world_.living_topics()) {
      await("a reader or a group is stuck", [&] { return is_all_read(*topic); });
      await("retention does not delete", [&] { return is_trimmed(world_, *topic); });
      await("records do not go cold", [&] {
        const TopicInfo state = describe(world_, *topic);
        return state.cold_after == 0ms || state.cold_bytes == state.bytes;
      });
    }
    for (const History* topic : world_.living_topics()) {
      if (world_.rewrites && one_in(3)) compact_to_the_end(*topic);
    }
    // Nothing that is left can go now, but by a size whose margin is_trimmed() allows.
    machine_.run_for(600ms);
    audit(true);
    audit_commits(world_);
  }

  /// What the broker derives from its catalog is what it had in memory.
  void restart_at_rest() {
    log(LogLevel::info, "restarting at rest");
    std::map<History*, TopicInfo> before;
    for (History* topic : world_.living_topics()) before[topic] = describe(world_, *topic);
    world_.excuse({ErrorCode::broker_unavailable, ErrorCode::evicted});
    std::ignore = machine_.stop_broker();
    faults_.heal();
    for (History* topic : world_.living_topics()) {
      const TopicInfo after = describe(world_, *topic);
      for (const auto& [index, floor, end] : before[topic].partitions) {
        expect(after.partitions[index].end_offset >= end,
               "records were lost: the end of {}/{} fell from {} to {}", after.name, index, end,
               after.partitions[index].end_offset);
      }
    }
  }

  /// A broker on a snapshot deletes all topics, and the original loses nothing by that.
  void empty_a_snapshot() {
    log(LogLevel::info, "emptying a snapshot");
    world_.excuse({ErrorCode::broker_unavailable});
    const bool was_stopped = one_in(4);
    if (was_stopped) std::ignore = machine_.stop_broker();
    twin_.emplace(machine_);
    if (was_stopped) heal();
    machine_.run_for(up_to(100ms));
    if (one_in(3)) std::ignore = machine_.stop_broker();
    twin_->start();
    for (const History* topic : world_.living_topics()) twin_->delete_topic(topic->topic.key);
    machine_.run_for(up_to(1s));
    if (one_in(3)) one_in(2) ? twin_->kill() : twin_->stop();
    twin_->start();
    machine_.run_for(6s);
    heal();
    check_backup(world_, [] {});
  }

  void delete_everything() {
    for (History* topic : world_.living_topics()) operator_.remove(*topic);
    faults_.crash_within(100, [this] { faults_.lose_power(); });
    machine_.run_for(up_to(20ms));
    heal();
    Storage& storage = machine_.storage;
    const auto only_stuck_files_are_left = [&] {
      return std::ranges::none_of(storage.paths_under("/data/topics"), [&](const auto& path) {
        return path.ends_with(".seg") && !(storage.is_stuck && storage.is_stuck(path));
      });
    };
    expect(machine_.run_until(only_stuck_files_are_left), "deleted topics left segments behind");
    storage.is_stuck = nullptr;
    expect(machine_.run_until([&] { return storage.list("/data/topics").empty(); }),
           "deleted topics left files behind");
    if (machine_.cold_cache_bytes == 0) return;
    const ObjectServer& s3 = machine_.s3;
    if (twin_) twin_->start();
    machine_.run_for(ObjectServer::latest_effect);
    expect(machine_.run_until([&] { return s3.objects.empty() && s3.uploads.empty(); }, 60s),
           "deleted topics left objects behind");
  }

  World world_;
  Machine& machine_ = world_.machine;
  Faults faults_{world_, [this]() -> Life& { return someone(); }};
  Operator operator_{world_};
  std::uint64_t most_operations_ = below(4);
  std::optional<UserKeeper> users_;
  std::optional<Cast> cast_;
  std::optional<Twin> twin_;
};

}  // namespace

std::size_t run_scenario(std::uint64_t seed) { return Scenario{seed}.run(); }

}  // namespace runnel::sim
