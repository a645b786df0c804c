#include "tests/sim/faults.h"

#include "stream/base/logging.h"

namespace runnel::sim {
namespace {

/// Says yes up to three times, at odds of its own. The catalog would take most turns, so it may be
/// spared.
std::function<bool(const Inode&)> sometimes() {
  const bool segments_only = one_in(2);
  return [segments_only, odds = 1 + below(segments_only ? 4 : 30),
          left = 1 + below(3)](const Inode& file) mutable {
    if (left == 0 || (segments_only && !file.is_segment()) || !one_in(odds)) return false;
    --left;
    return true;
  };
}

}  // namespace

Faults::Faults(World& world, std::function<Life&()> someone)
    : world_{world}, someone_{std::move(someone)} {
  const std::uint64_t odds = 1 + below(4);
  while (kinds_.empty()) {
    for (Kind& kind : all_kinds()) {
      if (one_in(odds)) kinds_.push_back(std::move(kind));
    }
  }
}

std::vector<Faults::Kind> Faults::all_kinds() {
  using enum ErrorCode;
  const auto kill = [this] { machine_.kill(someone_()); };
  const auto pause = [this](Life& life, Duration longest) {
    life.paused_until = std::max(life.paused_until, machine_.scheduler.now() + up_to(longest));
  };
  const auto lose_volume = [this] {
    machine_.lose_volume();
    world_.put_unsynced_at_risk();
  };
  const auto fail_syncs = [this] {
    // Also for the topics that are made meanwhile.
    storage_.fails_sync = [this, fails = sometimes()](const Inode& file) {
      const bool has_failed = fails(file);
      if (has_failed) world_.put_unsynced_at_risk();
      return has_failed;
    };
    bytes_may_vanish_ = true;
    world_.put_unsynced_at_risk();
  };
  const auto stick_files = [this] {
    storage_.is_stuck = [salt = chance()()](const std::string& path) {
      return path.ends_with(".seg") && (std::hash<std::string>{}(path) ^ salt) % 3 == 0;
    };
  };
  return {
      {"power loss", {}, [this] { lose_power(); }},
      {"power loss in an operation", {}, [this] { crash_within(300, [this] { lose_power(); }); }},
      {"remount", {}, lose_volume},
      {"remount in an operation", {}, [this, lose_volume] { crash_within(300, lose_volume); }},
      {"kill", {}, kill},
      {"kill in an operation", {}, [this, kill] { crash_within(300, kill); }},
      {"clean stop",
       {},
       [this] {
         if (machine_.broker_runs()) std::ignore = machine_.stop_broker();
       }},
      {"pause", {}, [pause, this] { pause(someone_(), 3 * Machine::session_timeout); }},
      {"pause of the broker", {}, [pause, this] { pause(machine_.broker_life(), 2s); }},
      {"cut connections", {}, [this] { machine_.network.cut(); }},
      {"lost answers", {}, [this] { machine_.network.lose_answers(); }},
      {"all answers lost", {}, [this] { machine_.network.lose_answers(true); }},
      {"failing writes", {io_error}, [this] { storage_.fails_write = sometimes(); }},
      {"failing syncs", {io_error}, fail_syncs},
      {"full disk", {disk_full}, [this] { fill_disk(); }},
      {"a cap on the store",
       {disk_full},
       [this] {
         machine_.max_bytes = 1 + below(40_KiB);
         machine_.kill_brokers();
         revive_broker();
       }},
      // Where the ballast cannot be made again, that is what a writer hears of.
      {"read-only disk", {io_error}, [this] { storage_.read_only = true; }},
      {"files that cannot be unlinked", {}, stick_files},
      {"rot in a segment",
       {},
       // A flush under a mandate that rots before the broker has heard of it looks like a torn one.
       [this] { world_.has_exclusive_writers ? void() : rot_segment(); }},
      {"rot in the catalog", {}, [this] { rot_catalog(); }},
      {"scribbling over the rings", {}, [this] { machine_.memory.scribble(); }},
      {"clock jump", {}, [this] { jump_clock(); }}};
}

std::vector<Faults::Kind> Faults::all_journal_kinds() {
  JournalServer& journal = machine_.journal;
  const auto fail_for_a_while = [this, &journal](const Life* only) {
    journal.fails = [this, only, until = machine_.scheduler.now() + up_to(4s)](const Life& caller) {
      return machine_.scheduler.now() < until && (only == nullptr || only == &caller);
    };
  };
  const auto join = [this] {
    if (std::exchange(machine_.uses_journal, true)) return;
    machine_.kill_brokers();
    // A broker that is killed before the journal's first entry leaves the next one in doubt.
    for (History& topic : world_.topics) topic.let_offsets_jump();
  };
  const auto pause = [this] {
    Life& life = machine_.broker_life();
    life.paused_until =
        std::max(life.paused_until, machine_.scheduler.now() + up_to(3 * Machine::session_timeout));
  };
  const auto stall_replica = [this, &journal] {
    journal.stall_replica();
    machine_.scheduler.at(std::make_shared<Life>(), up_to(3s), [&journal] {
      one_in(3) ? journal.resume_replica() : journal.promote_replica();
    });
  };
  // The other broker runs on in the old version, until the healing.
  const auto upgrade = [this] {
    machine_.release_new_version();
    versions_differ_ = true;
    machine_.kill(machine_.broker_life());
    revive_broker();
  };
  return {{"moving on to a journal", {}, join},
          {"the journal's replica stalls, and may be promoted", {}, stall_replica},
          {"a broker is upgraded", {}, upgrade},
          {"the journal is away", {}, [fail_for_a_while] { fail_for_a_while(nullptr); }},
          {"a broker is cut off from the journal",
           {},
           [this, fail_for_a_while] { fail_for_a_while(&machine_.broker_life()); }},
          {"the journal fails now and then",
           {},
           [&journal] {
             journal.fails = [odds = 2 + below(30)](const Life&) { return one_in(odds); };
           }},
          {"two leaders", {}, [&journal] { journal.drop_lock(); }},
          {"two leaders, of which one is slow",
           {},
           [&journal, pause] { pause(), journal.drop_lock(); }},
          {"a long pause of a broker", {}, pause},
          {"a broker loses its disk", {}, [this] { machine_.lose_catalog(); }}};
}

std::vector<Faults::Kind> Faults::all_cold_kinds() {
  using enum ErrorCode;
  ObjectServer& s3 = machine_.s3;
  return {{"the cold store is away",
           {cold_store_unavailable},
           [&s3] { s3.fails = [] { return true; }; }},
          {"the cold store fails now and then",
           {cold_store_unavailable},
           [&s3] { s3.fails = [odds = 2 + below(10)] { return one_in(odds); }; }},
          {"the cold store is slow", {}, [&s3] { s3.slowest = 300ms; }},
          {"the cold store garbles what it is given",
           {},
           [&s3] { s3.garbles = [] { return one_in(2); }; }},
          {"an object rots or is lost", {damaged}, [this] { rot_object(); }}};
}

// The repair puts it back, unless the broker has deleted it since.
void Faults::rot_object() {
  std::map<std::string, std::string>& objects = machine_.s3.objects;
  if (objects.empty()) return;
  world_.has_rotted = true;
  auto& [key, bytes] = *std::next(objects.begin(), static_cast<long>(below(objects.size())));
  repairs_.emplace_back([&objects, name = key, sound = bytes] {
    if (objects.contains(name)) objects[name] = sound;
  });
  if (bytes.empty() || one_in(2)) return bytes.clear();
  bytes[below(bytes.size())] ^= 1;
}

void Faults::inject_one() {
  const std::vector<Kind>& others = machine_.plans_journal && one_in(2) ? journal_kinds_ : kinds_;
  const std::vector<Kind>& kinds =
      machine_.cold_cache_bytes > 0 && one_in(3) ? cold_kinds_ : others;
  const Kind& kind = kinds.at(below(kinds.size()));
  log(LogLevel::info, "fault: {}", kind.name);
  for (const ErrorCode code : kind.errors) world_.excuse({code});
  // With any of the rest, a client can be away for long enough to be given up on.
  if (kind.name != "clock jump" && kind.name != "rot in a segment")
    world_.excuse({ErrorCode::broker_unavailable, ErrorCode::evicted});
  if (machine_.thresholds.writers != broker::Thresholds{}.writers)
    world_.excuse({ErrorCode::closed, ErrorCode::limit_exceeded});
  kind.inject();
}

void Faults::lose_power() {
  machine_.lose_power();
  world_.put_unsynced_at_risk();
}

void Faults::crash_within(std::uint64_t changes, const Task& crash) {
  storage_.before_change = [this, crash, left = std::make_shared<std::uint64_t>(below(changes))] {
    if ((*left)-- > 0) return;
    storage_.before_change = nullptr;
    crash();
  };
}

void Faults::fill_disk() {
  const std::uint64_t used = storage_.used_bytes();
  storage_.capacity =
      used + below(30_KiB) - (one_in(2) ? 0 : std::min(machine_.thresholds.ballast_bytes, used));
}

// It is set right again before the broker would believe it.
void Faults::jump_clock() {
  Scheduler& scheduler = machine_.scheduler;
  if (scheduler.clock_error != Duration{}) return;
  world_.clock_has_jumped = true;
  scheduler.clock_error = one_of<Duration>({24h, -24h, std::chrono::years{1}});
  scheduler.at(std::make_shared<Life>(), up_to(machine_.thresholds.clock_probation / 4),
               [&scheduler] { scheduler.clock_error = {}; });
}

// The repair is a restore of that unit from a backup, unless it has been written anew.
void Faults::rot(const std::string& path, std::size_t unit_bytes) {
  const Storage::Node file = storage_.find(path);
  if (!file || file->cached.empty()) return;
  const std::size_t at = below(file->cached.size());
  const std::size_t start = at - at % unit_bytes;
  const std::string sound = file->cached.substr(start, unit_bytes);
  std::string rotten = sound;
  rotten[at - start] = static_cast<char>(rotten[at - start] ^ (1 << below(8)));
  // A batch may yet be written over zeros, and have just that bit. The repair would then spoil it.
  if (sound.find_first_not_of('\0') == std::string::npos) rotten.assign(sound.size(), '?');
  const auto change = [file, start](const std::string& from, const std::string& to) {
    for (std::string* bytes : {&file->cached, &file->durable}) {
      if (start < bytes->size() && bytes->compare(start, from.size(), from) == 0)
        bytes->replace(start, from.size(), to);
    }
  };
  change(sound, rotten);
  repairs_.emplace_back([change, sound, rotten] { change(rotten, sound); });
}

void Faults::rot_segment() {
  const std::vector<std::string> paths = storage_.paths_under("/data/topics");
  if (paths.empty()) return;
  world_.has_rotted = true;
  world_.excuse({ErrorCode::damaged});
  // After a crash the broker takes unsynced records that fail their check for lost.
  bytes_may_vanish_ = true;
  world_.put_unsynced_at_risk();
  rot(paths[below(paths.size())], 8);
}

void Faults::rot_catalog() {
  world_.excuse({ErrorCode::damaged, ErrorCode::broker_unavailable, ErrorCode::evicted});
  world_.has_rotted = catalog_is_rotten_ = true;
  rot(machine_.catalog_directory(machine_.uses_journal ? below(2) : 0) + "/catalog.db", 1024);
}

void Faults::revive_broker() {
  machine_.run_for({});
  if (machine_.broker_runs()) return;
  if (machine_.scheduler.clock_error != Duration{}) {
    for (History& topic : world_.topics) topic.excuse_ages();
  }
  const Result<> started = machine_.start_broker();
  if (started) return;
  log(LogLevel::info, "the broker does not start: {}", started.error().what());
  expect(catalog_is_rotten_ || started.error().code() != ErrorCode::damaged,
         "the broker refuses its store: {}", started.error().what());
}

void Faults::heal() {
  log(LogLevel::info, "healing");
  storage_.capacity = UINT64_MAX;
  storage_.read_only = false;
  storage_.fails_write = storage_.fails_sync = nullptr;
  storage_.before_change = nullptr;
  machine_.journal.fails = nullptr;
  one_in(2) ? machine_.journal.resume_replica() : machine_.journal.promote_replica();
  if (std::exchange(versions_differ_, false)) machine_.kill_brokers();
  machine_.s3.fails = machine_.s3.garbles = nullptr;
  machine_.s3.slowest = 2ms;
  if (one_in(2)) storage_.is_stuck = nullptr;
  for (; !repairs_.empty(); repairs_.pop_back()) repairs_.back()();
  if (std::exchange(machine_.max_bytes, 0) != 0) machine_.kill_brokers();
  if (std::exchange(catalog_is_rotten_, false)) machine_.kill_brokers();
  if (std::exchange(bytes_may_vanish_, false)) world_.put_unsynced_at_risk();
  revive_broker();
  expect(machine_.broker_runs(), "the broker does not start");
  // Long enough for the broker to come out of a pause, and to reopen its catalog.
  machine_.run_for(machine_.longest_pause_of_a_broker() + 300ms);
  expect(machine_.run_until([this] { return machine_.has_leader(); }, 10s), "no broker leads");
  world_.end_excuses();
}

}  // namespace runnel::sim
