#include "broker/queues/courier.h"

#include "broker/common/limits.h"

namespace runnel::broker {
namespace {

constexpr std::size_t trips_per_route = 4;
constexpr std::size_t most_idle_writers = 32;
constexpr Duration idle_writer_time = 10s;
// A shared file system may hide another host's write for this long.
constexpr Duration visibility_time = 60s;

}  // namespace

struct Courier::Trip {
  Route route{};
  TopicKey queue{};
  /// Where the parcels are.
  TopicKey source{};
  std::uint32_t partition = 0;
  std::vector<Parcel> parcels{};
  std::uint64_t records = 0;
  std::uint64_t bytes = 0;
  /// The offsets that no batch has.
  std::vector<std::pair<Offset, Offset>> missing{};
  /// Where the last of its parcels or of its missing offsets ends. Zero if it has none.
  Offset end = 0;
  /// Who gets `answer` at the end.
  std::vector<Asker> askers{};
  wire::RedrivenT answer{};
  std::unique_ptr<OwnWriter> letters{};
  std::unique_ptr<OwnWriter> items{};
};

Courier::Courier(Context& context, Topics& topics, QueueSet& queues, const AskSelf& ask)
    : context_{context},
      topics_{topics},
      queues_{queues},
      ask_{ask},
      chores_{chore_for(Route::letters), chore_for(Route::cold_letters), chore_for(Route::redrive)},
      closing_writers_{context.scheduler, [this](OnlyKey) { close_idle_writers(0); }} {}

Chore<TopicKey> Courier::chore_for(Route route) {
  return {context_.scheduler,
          std::bind_front(&Courier::start, this, route),
          {.ends_later = true,
           .longest_pause = 4 * context_.config.tick(),
           .may_run = [this, route] { return under_way_[raw(route)].size() < trips_per_route; }}};
}

void Courier::look_at(const QueueState& queue) {
  for (const auto& [stage, route] : {std::pair{Stage::dead, Route::letters},
                                     std::pair{Stage::dead_and_cold, Route::cold_letters}}) {
    if (queue.count(stage) > 0 && !under_way_[raw(route)].contains(queue.topic()))
      chores_[raw(route)].at_once(queue.topic());
  }
}

void Courier::answer_after_letters(const Asker& asker, TopicKey queue) {
  Chore<TopicKey>& chore = chores_[raw(Route::letters)];
  if (chore.failures(queue) > 0) return context_.rounds.answer(asker, wire::wrap(wire::DoneT{}));
  awaiting_letters_[queue].push_back(asker);
  chore.at_once(queue);
}

void Courier::redrive(const Asker& asker, TopicKey queue, wire::RedriveT request) {
  std::deque<Redrive>& waiting = redrives_[queue];
  limits::check("redrives of one queue at a time", waiting.size() + 1, limits::redrives_per_queue);
  waiting.push_back({asker, std::move(request)});
  chores_[raw(Route::redrive)].at_once(queue);
}

// A client that comes back sends its requests again, and must not get two answers to one.
void Courier::client_gone(ClientId client) {
  const auto is_gone = [client](const Asker& asker) { return asker.client == client; };
  for (const auto& trips : under_way_) {
    for (const auto& [queue, trip] : trips) std::erase_if(trip->askers, is_gone);
  }
  for (auto& [queue, askers] : awaiting_letters_) std::erase_if(askers, is_gone);
  for (auto& [queue, waiting] : redrives_)
    std::erase_if(waiting, [&](const Redrive& one) { return is_gone(one.asker); });
}

void Courier::start(Route route, TopicKey key) {
  if (under_way_[raw(route)].contains(key)) return;
  const auto trip = std::make_shared<Trip>(Trip{.route = route, .queue = key});
  under_way_[raw(route)].emplace(key, trip);
  try {
    if (route == Route::redrive) {
      plan_redrive(*trip);
    } else {
      plan_letters(*trip);
    }
    if (!trip->parcels.empty()) return set_off(trip);
    deliver(*trip);
  } catch (const Error& error) {
    return finish(*trip, tl::unexpected{error});
  }
  finish(*trip, {});
}

std::optional<Offset> Courier::load(Trip& trip, BatchFinder& finder, ItemRun run) {
  const std::uint64_t most_records = context_.thresholds.letters_per_trip;
  if (trip.records == most_records) return std::nullopt;
  run.end = std::min(run.end, run.first + most_records - trip.records);
  Parcel parcel{std::move(run)};
  try {
    const StoredFlush* const flush = finder.at(parcel.run.first);
    const Offset first = flush != nullptr ? flush->extents[0].first_offset : parcel.run.end;
    // Offsets that no batch has need no copy.
    if (first > parcel.run.first)
      return trip.end = trip.missing.emplace_back(parcel.run.first, std::min(first, parcel.run.end))
                            .second;
    parcel.flush = *flush;
    parcel.run.end = std::min(parcel.run.end, flush->extents[0].end_offset());
    parcel.is_cold = context_.is_cold(flush->segment);
  } catch (const Error& damage) {
    parcel.damage = damage.what();
    parcel.run.end = parcel.run.first + 1;
  }
  const Offset end = parcel.run.end;
  if (parcel.is_cold && trip.route == Route::letters) {
    rare_path<"queues: a dead item is in the cold store">();
    parcel.run.stage = Stage::dead_and_cold;
    queues_.use(topics_.at(trip.queue), [&](QueueState& state) { state.overwrite(parcel.run); });
    return end;
  }
  if (trip.parcels.empty() || trip.parcels.back().flush.index != parcel.flush.index) {
    if (trip.bytes >= context_.thresholds.bytes_per_trip) return std::nullopt;
    trip.bytes += parcel.flush.plain_bytes();
  }
  trip.records += parcel.run.size();
  trip.end = end;
  trip.parcels.push_back(std::move(parcel));
  return end;
}

void Courier::plan_letters(Trip& trip) {
  const Topic& items = topics_.at(trip.source = trip.queue);
  const std::size_t most_runs = context_.thresholds.runs_per_chore;
  std::vector<ItemRun> dead;
  queues_.use(items, [&](QueueState& state) {
    dead = state.runs(trip.route == Route::letters ? Stage::dead : Stage::dead_and_cold, most_runs);
  });
  BatchFinder finder{context_, items, 0};
  for (ItemRun& run : dead) {
    while (run.first < run.end) {
      const std::optional<Offset> end = load(trip, finder, run);
      if (!end) return;
      run.first = *end;
    }
  }
  // This trip has the letters of all who wait.
  if (trip.route == Route::letters && dead.size() < most_runs)
    trip.askers = std::exchange(awaiting_letters_[trip.queue], {});
}

void Courier::plan_redrive(Trip& trip) {
  std::deque<Redrive>& waiting = redrives_[trip.queue];
  if (waiting.empty()) return;
  auto [asker, request] = std::move(waiting.front());
  waiting.pop_front();
  trip.askers = {asker};
  const Topic& dead = queues_.dead_letters_of(topics_.at(trip.queue));
  // Items that die again meanwhile stay dead.
  if (request.ends.empty()) request.ends = dead.head.ends;
  request.ends.resize(dead.partitions());
  for (; trip.partition < dead.partitions(); ++trip.partition) {
    ItemRun run{dead.first_offset(trip.partition),
                std::min(request.ends[trip.partition], dead.head.ends[trip.partition])};
    if (run.first >= run.end) continue;
    run.end = run.first + std::min(run.size(), request.count);
    BatchFinder finder{context_, dead, trip.partition};
    for (std::optional<Offset> end; run.size() > 0 && (end = load(trip, finder, run));)
      run.first = *end;
    trip.source = dead.key;
    trip.answer.ends = std::move(request.ends);
    return;
  }
}

void Courier::set_off(const std::shared_ptr<Trip>& trip) {
  const Topic& items = topics_.at(trip->queue);
  borrow_writer(trip->letters, queues_.dead_letters_of(items));
  if (trip->route == Route::redrive) borrow_writer(trip->items, items);
  const bool is_cold = std::ranges::any_of(trip->parcels, &Parcel::is_cold);
  const auto source = std::make_shared<StoredBatches>(
      is_cold ? context_.config.segment_files(context_.loop.disk()) : context_.local_files(),
      topics_.at(trip->source));
  const Task copy = [trip, source, now = context_.loop.wall_time()] {
    if (trip->items) {
      trip->answer.count = restore_items(*source, trip->parcels, *trip->items, *trip->letters);
      trip->items->store(now);
    } else {
      write_letters(*source, trip->parcels, *trip->letters);
    }
    trip->letters->store(now);
  };
  const DiskDone arrive = context_.rounds.in_round([this, trip](const Result<>& copied) {
    finish(*trip, copied ? attempt([&] { deliver(*trip); }) : copied);
  });
  // Each batch says that its writer's last commit is durable, and a start that finds otherwise
  // refuses the catalog. So a sync that would run in the background must end first.
  if (context_.catalog.last(Sync::before_telling) > context_.catalog.synced())
    context_.catalog.require(Sync::with_commit);
  // A segment's file must not exist before the catalog is sure to know it.
  context_.scheduler.after_sync([this, is_cold, copy, arrive] {
    if (is_cold)
      return context_.config.cold->offload(context_.loop, ObjectStore::Lane::reading, copy, arrive);
    context_.loop.offload_attempt(copy, arrive);
  });
}

// A batch that has been merged, deleted or moved to the cold store meanwhile only looks damaged.
void Courier::check_damage(const Trip& trip) {
  BatchFinder finder{context_, topics_.at(trip.source), trip.partition};
  for (const Parcel& parcel : trip.parcels) {
    if (parcel.damage.empty() || parcel.flush.extents.empty()) continue;
    const StoredFlush* const now = finder.at(parcel.run.first);
    if (now == nullptr || now->segment != parcel.flush.segment ||
        now->index != parcel.flush.index || context_.is_cold(now->segment) != parcel.is_cold)
      throw Error{ErrorCode::not_fetched, "records have moved while they were being copied"};
    if (context_.config.shared_file_system &&
        context_.loop.wall_time() < now->time + visibility_time)
      throw Error{ErrorCode::damaged, parcel.damage};
  }
}

void Courier::deliver(Trip& trip) {
  if (trip.end == 0) return;
  check_damage(trip);
  const Topic& items = topics_.at(trip.queue);
  queues_.use(items, [&](QueueState& state) {
    wire::NotifyT commit;
    if (trip.items) trip.items->notify(commit);
    if (trip.letters) trip.letters->notify(commit);
    if (!commit.flushes.empty()) ask_(wire::wrap(std::move(commit)));
    // Nothing from here on ends the transaction of that commit.
    if (trip.route != Route::redrive) {
      for (const auto& [first, end] : trip.missing) state.finish(first, end);
      for (const Parcel& parcel : trip.parcels) {
        if (parcel.damage.empty() && parcel.run.is_only_suspected()) {
          state.revive(parcel.run.first, parcel.run.end);
        } else {
          state.finish(parcel.run.first, parcel.run.end);
        }
      }
      return;
    }
    wire::CleanTopicT clean{.topic = raw(trip.source)};
    clean.starts.resize(trip.partition + 1);
    clean.starts.back() = trip.end;
    ask_(wire::wrap(std::move(clean)));
  });
}

void Courier::finish(Trip& trip, const Result<>& delivered) {
  under_way_[raw(trip.route)].erase(trip.queue);
  for (std::unique_ptr<OwnWriter>* const writer : {&trip.letters, &trip.items}) {
    if (*writer && !delivered) (*writer)->close(ask_);
    if (*writer && delivered) idle_writers_.push_back(std::move(*writer));
  }
  close_idle_writers(most_idle_writers);
  if (!idle_writers_.empty()) closing_writers_.in(idle_writer_time);

  // A segment can be sealed, and a batch moved, at any time.
  const bool tries_again = failed_with(delivered, ErrorCode::not_fetched) ||
                           failed_with(delivered, ErrorCode::segment_sealed);
  if (trip.route == Route::redrive) return finish_redrive(trip, delivered, tries_again);
  finish_letters(trip, delivered, tries_again);
}

void Courier::finish_redrive(Trip& trip, const Result<>& delivered, bool tries_again) {
  if (tries_again) trip.answer.count = 0;
  const bool fails = !delivered && !tries_again;
  for (const Asker& asker : trip.askers)
    context_.rounds.answer(
        asker, fails ? wire::wrap(to_wire(delivered.error())) : wire::wrap(trip.answer));
  if (redrives_[trip.queue].empty()) {
    redrives_.erase(trip.queue);
  } else {
    chores_[raw(Route::redrive)].at_once(trip.queue);
  }
}

void Courier::finish_letters(Trip& trip, const Result<>& delivered, bool tries_again) {
  const TopicKey key = trip.queue;
  Chore<TopicKey>& chore = chores_[raw(trip.route)];
  if (trip.route == Route::letters) {
    // The items are stored as dead, so a letter that has to wait is no failure of a rejection.
    std::vector<Asker>& later = awaiting_letters_[key];
    if (!delivered) later.insert(later.end(), trip.askers.begin(), trip.askers.end());
    if (!delivered) trip.askers = tries_again ? std::vector<Asker>{} : std::exchange(later, {});
    for (const Asker& asker : trip.askers) context_.rounds.answer(asker, wire::wrap(wire::DoneT{}));
    if (later.empty()) awaiting_letters_.erase(key);
  }
  const Topic* const items = topics_.find(key);
  if (!delivered && !tries_again && items != nullptr) {
    return chore.fail(make_error(delivered.error().code(), "the dead letters of {} must wait: {}",
                                 quote(items->name), delivered.error().what()),
                      key);
  }
  chore.succeed(key);
  if (items != nullptr) look_at(*queues_.find(key));
  if (awaiting_letters_.contains(key)) chores_[raw(Route::letters)].at_once(key);
}

void Courier::borrow_writer(std::unique_ptr<OwnWriter>& writer, const Topic& topic) {
  const auto idle = std::ranges::find(idle_writers_, topic.key, &OwnWriter::topic);
  if (idle == idle_writers_.end()) {
    writer = std::make_unique<OwnWriter>(context_, ask_, topic);
  } else {
    writer = std::move(*idle);
    idle_writers_.erase(idle);
  }
  writer->prepare(ask_);
}

void Courier::close_idle_writers(std::size_t spared) {
  for (; idle_writers_.size() > spared; idle_writers_.pop_front())
    idle_writers_.front()->close(ask_);
}

}  // namespace runnel::broker
