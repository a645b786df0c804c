#include "tests/sim/reader_actor.h"

#include <runnel/pattern.h>

#include "stream/base/rare_path.h"

namespace runnel::sim {

using consumer::Fetcher;
using consumer::PartitionState;

ReaderActor::ReaderActor(World& home, const History& topic, ReaderOptions options)
    : Actor{home}, topic_{&topic} {
  start(std::move(options));
  cursor->fetcher().subscribe(topic.topic, this->options().from, when_subscribed());
}

ReaderActor::ReaderActor(World& home, AsAdministrator, const History& topic, ReaderOptions options)
    : Actor{home, AsAdministrator{}}, topic_{&topic} {
  start(std::move(options));
  cursor->fetcher().subscribe(topic.topic, this->options().from, when_subscribed());
}

ReaderActor::ReaderActor(World& home, const std::string& pattern, ReaderOptions options)
    : Actor{home}, pattern_{pattern} {
  start(std::move(options));
  discovery_ =
      std::make_shared<consumer::Discovery>(connection, cursor->fetcher().shared_from_this());
  connection.observe(discovery_);
  if (this->options().subscriber.empty()) {
    discovery_->add(pattern, this->options().from, when_subscribed());
    return;
  }
  connection.call<wire::PatternsT>(wire::ClaimSubscriberT{.name = this->options().subscriber},
                                   [this](const Result<wire::PatternsT>& answer) {
                                     if (!answer) return exit(answer.error());
                                     discovery_->keep_claim();
                                     discovery_->add(pattern_, this->options().from,
                                                     when_subscribed());
                                   });
}

void ReaderActor::start(ReaderOptions options) {
  options.on_gap = [this](const Gap& gap) { on_gap(gap); };
  if (one_in(2))
    options.on_assignment = [this](const AssignmentChange& change) { on_assignment(change); };
  cursor = std::make_shared<consumer::RecordCursor>(
      Fetcher::start(*this, connection, std::move(options), Fetcher::Mode::read_files));
}

Fetcher::Done ReaderActor::when_subscribed() {
  return [this](const Result<>& result) {
    if (!result) return exit(result.error());
    subscribed_ = true;
    world.started_groups.insert(options().group);
  };
}

bool ReaderActor::expects(const Error& error) const {
  // An atomic commit can hear of an eviction before the reader does.
  if (error.code() == ErrorCode::fenced || error.code() == ErrorCode::evicted)
    return world.has_evicted && !options().group.empty();
  // The broker may not have seen the last subscriber of this name go.
  if (error.code() == ErrorCode::conflict) return !options().subscriber.empty();
  return error.code() == ErrorCode::topic_deleted && (topic_ == nullptr || topic_->doomed);
}

void ReaderActor::note(const Error& error) {
  Actor::note(error);
  // It cannot know whether a search for topics was cut short, or a subscription is over.
  if (error.code() == ErrorCode::topic_deleted || error.code() == ErrorCode::damaged ||
      error.code() == ErrorCode::conflict || error.code() == ErrorCode::fenced)
    exit();
}

bool ReaderActor::act() {
  if (!subscribed_ || busy_) return false;
  note_positions();
  const std::size_t count = read(options().until == Until::current_end ? SIZE_MAX : 1 + below(40));
  if (options().ack_mode == AckMode::manual && (count == 0 || one_in(3))) ack();
  if (options().until == Until::writers_closed && ended()) {
    rare_path<"simulation: a stream ends with its writers">();
    exit();
  }
  return count > 0;
}

std::size_t ReaderActor::read(std::size_t most) {
  std::size_t count = 0;
  for (bool more = cursor->borrow_next(Instant{}); more;
       more = count < most && cursor->borrow_another({})) {
    auto& [state, pending, batch, finished_with] = cursor->loan();
    History& history = world.history_of(state->topic->info.id);
    expect(!options().on_assignment || options().ack_mode == AckMode::manual ||
               announced_.contains(state->name->id),
           "a reader gets records of a partition that it was not told of");
    batch_bytes += pending->notification.extent().num_bytes();
    for (; !batch.empty() && count < most; batch.pop_front(), ++count) {
      const RecordView record = batch.view(batch.next, batch.first_offset);
      history.saw(record);
      was_given(state, record.offset, record.offset + 1);
      if (!options().group.empty())
        world.groups[{options().group, &history}].delivered.emplace(record.partition,
                                                                    record.offset);
      use(record);
    }
  }
  cursor->end_loan();
  return count;
}

void ReaderActor::use(const RecordView& record) {
  if (topic_ == nullptr) return;
  values[{record.partition, record.offset}] = identity_of(record);
  for (const auto [name, value] : record.headers) {
    if (name == "id") ids[{record.partition, record.offset}] = whole_number(value).value();
  }
}

void ReaderActor::on_assignment(const AssignmentChange& change) {
  for (const PartitionName& lost : change.lost)
    expect(announced_.erase(lost.id) == 1, "a reader loses a partition that it never gained");
  for (const PartitionName& gained : change.gained)
    expect(announced_.insert(gained.id).second, "a reader gains a partition twice");
}

void ReaderActor::on_gap(const Gap& gap) {
  const auto& state = cursor->fetcher().subscription_of(gap.topic).states().at(gap.partition);
  const History& history = world.history_of(state->topic->info.id);
  if (gap.cause == Gap::Cause::damaged) {
    rare_path<"simulation: a reader skips damage">();
    Actor::note({ErrorCode::damaged, gap.message});
  } else {
    history.saw_gap(gap);
  }
  was_given(state, gap.first_offset, gap.end_offset);
  gaps.push_back(gap);
}

// A partition that has been with another member is a new partition, which starts afresh.
void ReaderActor::was_given(const std::shared_ptr<PartitionState>& state, Offset first,
                            Offset end) {
  const auto [next, fresh] = next_.try_emplace(state, first);
  if (next->second != first && !options().to)
    world.history_of(state->topic->info.id).saw_hole(state->name->index, next->second, first);
  next->second = end;
  if (!options().group.empty())
    world.history_of(state->topic->info.id).saw_ack(state->name->index, end);
}

void ReaderActor::note_positions() {
  if (options().group.empty()) return;
  for (const auto& state : states()) {
    if (state->progress.stored == 0) continue;
    const History& history = world.history_of(state->topic->info.id);
    Offset& confirmed = world.groups[{options().group, &history}].confirmed[state->name->index];
    confirmed = std::max(confirmed, state->progress.stored);
  }
}

void ReaderActor::ack() {
  cursor->mark_processed();
  busy_ = true;
  cursor->fetcher().store_positions([this](const Result<>& result) {
    post([this, result] {
      busy_ = false;
      if (!result) note(result.error());
    });
  });
}

void ReaderActor::surprise() {
  if (!subscribed_ || busy_ || states().empty() || life->paused_until > now().time_since_epoch())
    return;
  const std::shared_ptr<PartitionState> state = states()[below(states().size())];
  if (one_in(3)) {
    busy_ = true;
    if (discovery_) discovery_->stop();
    cursor->fetcher().unsubscribe([](const auto&) { return true; },
                                  [this](const auto&) { exit(); });
  } else if (options().group.empty() && one_in(2)) {
    seek(*state);
  } else {
    cursor->set_paused(state->name->topic, state->name->index, true);
    after(up_to(500ms), [this, state] {
      for (const auto& [id, subscription] : cursor->fetcher().subscriptions()) {
        if (subscription.topic().key == state->topic->key)
          cursor->set_paused(state->name->topic, state->name->index, false);
      }
    });
  }
}

void ReaderActor::seek(const PartitionState& state) {
  const From from =
      one_of({From::start(), From::end(), From::offset(below(state.progress.delivered + 1)),
              From::time(wall_time() - up_to(5s)), From::event_time(wall_time() - up_to(5s))});
  const wire::LocateT plan = cursor->plan_seek(state.name->topic, state.name->index, from);
  const auto arrive = [this, plan, topic = state.topic](const wire::LocatedT& located) {
    for (const auto& held : consumer::PartitionStates{states()}) {
      if (held->topic->key != topic->key || held->name->index != plan.partitions[0]) continue;
      rare_path<"simulation: a reader seeks">();
      cursor->seek(topic->info.name, plan, located);
      next_[held] = located.offsets[plan.partitions[0]];
    }
  };
  busy_ = true;
  connection.call<wire::LocatedT>(plan, [this, arrive](Result<wire::LocatedT> answer) {
    post([this, arrive, answer]() mutable {
      busy_ = false;
      answer ? arrive(answer.value()) : note(answer.error());
    });
  });
}

bool ReaderActor::has_caught_up(const TopicInfo& stored) const {
  const bool follows =
      topic_ != nullptr ? topic_->topic.info.id == stored.id : topic_matches(pattern_, stored.name);
  if (!alive() || !follows || !options().group.empty() || options().until != Until::never)
    return true;
  return std::ranges::count_if(states(), [&](const auto& state) {
           return state->topic->info.id == stored.id &&
                  state->progress.delivered >= stored.partitions[state->name->index].end_offset;
         }) == std::ssize(stored.partitions);
}

bool SamplerActor::act() {
  for (const Sample& sample : std::exchange(samples_, {})) check(sample);
  if (!busy_ && !topic_.seen().empty() && one_in(3)) tasks_.spawn(sample(some_stretches()));
  return false;
}

std::vector<async::Stretch> SamplerActor::some_stretches() const {
  std::vector<async::Stretch> stretches;
  const ValuesByPlace& seen = topic_.seen();
  for (std::uint64_t count = 1 + below(4); count > 0; --count) {
    const auto [partition, offset] =
        std::next(seen.begin(), static_cast<long>(below(seen.size())))->first;
    const Offset end = std::prev(seen.lower_bound({partition + 1, 0}))->first.second + 1;
    if (partition < topic_.topic.partitions())
      stretches.push_back({partition, offset, end, 1 + below(40), 1 + below(4_KiB)});
  }
  return stretches;
}

Async<> SamplerActor::sample(std::vector<async::Stretch> stretches) {
  busy_ = true;
  try {
    std::vector<async::Notifications> located(stretches.size());
    if (!one_in(3)) located = co_await reads_.locate(topic_.topic, stretches);
    async::Waiter pause;
    if (one_in(2)) co_await pause.sleep_for(up_to(1s));
    for (std::size_t index = 0; index < stretches.size(); ++index) {
      auto fetched =
          co_await reads_.fetch(topic_.topic, stretches[index], std::move(located[index]));
      samples_.push_back({stretches[index], std::move(fetched)});
    }
  } catch (const Error& error) {
    exit(error);
    co_return;
  }
  busy_ = false;
}

void SamplerActor::check(const Sample& sample) {
  rare_path<"simulation: a client reads at an offset">();
  Offset next = sample.wanted.first;
  expect(sample.fetched->end_offset > next, "a read at an offset has got nowhere");
  const auto pass_on_to = [&](Offset resumed, Offset end) {
    if (resumed != next) topic_.saw_hole(sample.wanted.partition, next, resumed);
    next = end;
  };
  for (const auto& part : sample.fetched->parts) {
    if (const Gap* gap = std::get_if<Gap>(&part)) {
      topic_.saw_gap(*gap);
      pass_on_to(gap->first_offset, gap->end_offset);
      continue;
    }
    for (Batch batch = std::get<Batch>(part); !batch.empty(); batch.pop_front()) {
      topic_.saw(batch.view(batch.next, batch.first_offset));
      pass_on_to(batch.first_offset, batch.first_offset + 1);
    }
  }
  pass_on_to(sample.fetched->end_offset, sample.fetched->end_offset);
}

std::unique_ptr<ReaderActor> read_to_the_end(World& world, const History& topic,
                                             ReaderOptions options) {
  options.until = Until::current_end;
  auto reader = std::make_unique<ReaderActor>(world, topic, options);
  // Damage in the catalog can stop the broker, and a cold batch cannot be read without that.
  const auto has_lost_the_broker = [&] {
    return world.explains({ErrorCode::damaged, ""}) && !reader->errors.empty() &&
           reader->errors.back().code() == ErrorCode::broker_unavailable;
  };
  const bool done = world.machine.run_until(
      [&] { return reader->ended() || !reader->alive() || has_lost_the_broker(); }, 30s);
  expect(done, "a reader of {} is stuck: {}", topic.topic.info.name,
         reader->errors.empty() ? "it has no error" : reader->errors.back().what());
  world.machine.kill(*reader->life);
  return reader;
}

}  // namespace runnel::sim
