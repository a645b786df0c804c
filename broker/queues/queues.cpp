#include "broker/queues/queues.h"

#include <ranges>

#include "broker/queues/former_queues.h"
#include "stream/protocol/queue_messages.h"

namespace runnel::broker {
namespace {

using std::chrono::milliseconds;

bool is_delay(const std::unique_ptr<wire::TagT>& tag) { return tag->name == queue::delay_tag_name; }

}  // namespace

Queues::Queues(Context& context, Topics& topics, GroupPositions& positions, AskSelf ask)
    : context_{context},
      topics_{topics},
      positions_{positions},
      ask_{std::move(ask)},
      set_{context, topics, positions, ask_, [this](const Topic& items, const QueueState& state) {
             if (state.ready(items.head.ends[0]) > 0) takers_.wake(items.name);
             courier_.look_at(state);
           }} {}

void Queues::recover() {
  for (const Writer& writer : context_.writer_table.all()) {
    if (writer.client == the_broker)
      ask_(wire::wrap(
          wire::DeregisterProducerT{.topic = raw(writer.topic), .writer = raw(writer.id)}));
  }
  migrate_former_queues(context_, topics_, positions_, set_, ask_);
}

const Topic& Queues::items_of(const std::string& queue) {
  const std::string name = queue::items_topic(queue);
  if (!topics_.exists(name)) throw queue::no_such_queue(queue);
  return topics_.named(name);
}

wire::QueueStateT Queues::open(const wire::OpenQueueT& request) {
  QueueSettings settings;
  settings.max_tries = request.max_tries;
  if (request.backoff_ms) settings.backoff = milliseconds{*request.backoff_ms};
  if (request.max_backoff_ms) settings.max_backoff = milliseconds{*request.max_backoff_ms};
  queue::limits::check(settings);
  set_.use(items_of(request.queue), [&](QueueState& state) {
    const QueueRules& old = state.rules();
    const QueueRules rules{settings.max_tries.value_or(old.max_tries),
                           settings.backoff.value_or(old.backoff),
                           settings.max_backoff.value_or(old.max_backoff)};
    if (!request.alters || rules == old) return;
    state.alter(rules);
    context_.catalog.require(Sync::before_telling);
  });
  return describe(request.queue);
}

wire::QueueStateT Queues::describe(const std::string& queue) {
  const Topic& items = items_of(queue);
  wire::QueueStateT shown{.floor = items.first_offset(0), .end = items.head.ends[0]};
  QueueRules rules;
  // Looking at a topic must not make a queue of it, which would change its settings.
  if (const QueueState* const state = set_.find(items.key)) {
    // A queue that cannot be used now still has its counts, so that it fails no list of queues.
    std::ignore =
        attempt([&] { set_.use(items, [&](QueueState& open) { shown.floor = open.floor(); }); });
    shown.ready = state->ready(shown.end);
    shown.leased = state->count(Stage::leased) + state->count(Stage::held);
    shown.delayed = state->count(Stage::delayed);
    rules = state->rules();
  } else {
    shown.ready = from_wire(topics_.report(items)).info.records();
  }
  if (const std::string dead = dead_letters_name(items); topics_.exists(dead))
    shown.dead = from_wire(topics_.report(topics_.named(dead))).info.records();
  shown.max_tries = rules.max_tries;
  shown.backoff_ms = rules.backoff.count();
  shown.max_backoff_ms = rules.max_backoff.count();
  return shown;
}

wire::ItemPageT Queues::list(const wire::ListItemsT& request) {
  const Topic& items = items_of(request.queue);
  if (request.state > raw(ItemState::delayed))
    throw Error{ErrorCode::protocol, "that is not a state of an item"};
  const auto state = static_cast<ItemState>(request.state);
  const std::size_t most = std::min<std::size_t>(request.most, queue::limits::items_per_page);
  // The page starts at this item of the runs that are due at this time.
  const ItemRun after{.end = std::min<Offset>(request.first, INT64_MAX),
                      .due = QueueTime{request.due}};
  std::vector<ItemRun> runs;
  ItemRun fresh{items.first_offset(0), items.head.ends[0]};
  Timestamp zero_time{};
  const auto find_runs = [&](QueueState& queue) {
    fresh.first = queue.fresh();
    zero_time = context_.loop.wall_time() - queue.now();
    if (state == ItemState::leased) runs = queue.runs(Stage::held, most, after);
    const Stage stage = std::array{Stage::ready, Stage::leased, Stage::delayed}.at(request.state);
    std::ranges::move(queue.runs(stage, most, after), std::back_inserter(runs));
  };
  if (set_.find(items.key) != nullptr) set_.use(items, find_runs);
  if (state == ItemState::waiting) runs.push_back(fresh);
  wire::ItemPageT page;
  for (const ItemRun& run : runs) {
    const Timestamp until = run.due == QueueTime{} ? Timestamp{} : zero_time + run.due;
    for (Offset item = run.due == after.due ? std::max(run.first, after.end) : run.first;
         item < run.end && page.items.size() < most; ++item) {
      page.items.emplace_back(item, until.time_since_epoch().count(), run.tries);
      page.due = run.due.count();
      page.next = item + 1;
    }
  }
  return page;
}

wire::Message Queues::settle(const Asker& asker, const wire::SettleItemsT& request) {
  using enum wire::Verdict;
  if (request.verdict > MAX) throw Error{ErrorCode::protocol, "that is not a verdict on an item"};
  queue::limits::check_settling(request.leases.size(), request.reason);
  const milliseconds time{request.time_ms.value_or(0)};
  if (request.verdict == Extend) queue::limits::check_lease(time);
  queue::limits::check_delay(time);
  const Topic& items = items_of(request.queue);
  bool has_killed = false;
  set_.use(items, [&](QueueState& state) {
    const std::uint64_t dead_before = state.count(Stage::dead);
    state.settle(request, items.head.ends[0]);
    has_killed = state.count(Stage::dead) > dead_before;
  });
  context_.catalog.require(Sync::before_telling);
  takers_.settled(asker.client, items.key, request.leases);
  if (!has_killed || asker.request == 0) return wire::wrap(wire::DoneT{});
  // Its caller may go on to read the letter.
  courier_.answer_after_letters(asker, items.key);
  return {};
}

void Queues::redrive(const Asker& asker, wire::RedriveT request) {
  const Topic& items = items_of(request.queue);
  set_.use(items, [](QueueState&) {});
  courier_.redrive(asker, items.key, std::move(request));
}

void Queues::check_delays(const wire::NotifyT& commit) {
  if (std::ranges::none_of(commit.tags, is_delay)) return;
  const auto refusal = [] {
    return Error{ErrorCode::bad_notification,
                 "a delay must be for a queue's items in its own commit"};
  };
  if (commit.flushes.empty()) throw refusal();
  const Topic& items = topics_.at(TopicKey{commit.flushes[0]->topic});
  if (!items.name.starts_with(queue_prefix)) throw refusal();
  const std::uint64_t records = commit.flushes[0]->extents.at(0).new_records();
  for (const auto& tag : commit.tags | std::views::filter(is_delay)) {
    const queue::DelayTag delay = queue::DelayTag::of(*tag);
    if (delay.items == 0 || tag->offset > records || delay.items > records - tag->offset)
      throw refusal();
    queue::limits::check_delay(milliseconds{delay.milliseconds});
  }
  set_.use(items, [](QueueState&) {});
}

void Queues::apply_delays(const wire::NotifyT& commit, std::span<const Offset> first_offsets) try {
  if (std::ranges::none_of(commit.tags, is_delay)) return;
  set_.use(topics_.at(TopicKey{commit.flushes[0]->topic}), [&](QueueState& state) {
    for (const auto& tag : commit.tags | std::views::filter(is_delay)) {
      const queue::DelayTag delay = queue::DelayTag::of(*tag);
      const Offset first = first_offsets[0] + tag->offset;
      state.delay(first, first + delay.items, milliseconds{delay.milliseconds});
    }
  });
} catch (const Error& error) {
  // The records are in the transaction already, and must not be stored without their delays.
  throw CatalogFailure{error};
}

void Queues::client_gone(ClientId client) {
  takers_.client_gone(client);
  courier_.client_gone(client);
}

}  // namespace runnel::broker
