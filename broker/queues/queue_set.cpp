#include "broker/queues/queue_set.h"

#include "stream/base/names.h"
#include "stream/protocol/admin_messages.h"

namespace runnel::broker {
namespace {

constexpr std::uint64_t queue_segment_bytes = 64_MiB;
constexpr std::size_t queues_per_round = 16;

}  // namespace

std::string dead_letters_name(const Topic& items) {
  return std::string{dead_letter_prefix}.append(items.name, queue_prefix.size());
}

QueueSet::QueueSet(Context& context, Topics& topics, GroupPositions& positions, const AskSelf& ask,
                   Changed changed)
    : context_{context},
      topics_{topics},
      positions_{positions},
      ask_{ask},
      changed_{std::move(changed)},
      catching_up_{context.scheduler,
                   std::bind_front(&QueueSet::catch_up, this),
                   {.per_round = queues_per_round, .is_punctual = true}},
      storing_floors_{context.scheduler,
                      std::bind_front(&QueueSet::store_floor, this),
                      {.per_round = queues_per_round}} {
  topics_.on({TopicChange::floor_raised, TopicChange::starts_raised, TopicChange::deleting},
             [this](const Topic& topic) {
               if (states_.contains(topic.key)) catching_up_.at_once(topic.key);
             });
  for (const StoredQueue& stored : QueueTables{context.catalog}.all()) {
    const TopicKey key = add(stored).topic();
    if (const Topic* const items = topics_.find(key))
      positions_.set_owner(items->name, Party::broker);
    catching_up_.at_once(key);
  }
}

QueueState& QueueSet::add(const StoredQueue& stored) {
  return states_.try_emplace(stored.topic, context_.catalog, context_.loop, stored).first->second;
}

const QueueState* QueueSet::find(TopicKey topic) const {
  const auto found = states_.find(topic);
  return found == states_.end() ? nullptr : &found->second;
}

void QueueSet::open(const Topic& items) {
  if (items.partitions() != 1 || items.buffered) {
    throw make_error(ErrorCode::conflict,
                     "topic {} cannot be a queue: it must be durable, and have one partition",
                     quote(items.name));
  }
  // The queue takes over the group of its name, which must not cost anyone another topic's
  // position.
  if (const auto group = positions_.all().find(items.name);
      group != positions_.all().end() &&
      group->second.topics.size() > group->second.topics.count(items.key)) {
    throw make_error(ErrorCode::conflict,
                     "group {} reads other topics, and the queue needs its name: delete the group, "
                     "or choose another name",
                     quote(items.name));
  }
  positions_.check_room(items.name, items);
  dead_letters_of(items);
  add_for(items, [](QueueState&) {});
  // A producer may have made the topic first. Retention that someone has chosen stays.
  if (items.retain_until_acked || items.retain_bytes > 0 || items.retain_age > 0ms) return;
  ask_(wire::wrap(alter_request(
      items.name, {.segment_bytes = queue_segment_bytes, .retain_until_acked = true})));
}

const Topic& QueueSet::dead_letters_of(const Topic& items) {
  const std::string name = dead_letters_name(items);
  ask_(wire::wrap(create_request(name, {.durability = Durability::durable})));
  return topics_.named(name);
}

void QueueSet::add_for(const Topic& items, const Work& restore) {
  // In format 2 the queue's group was a named subscriber, which must make way.
  if (positions_.all().contains(items.name))
    ask_(wire::wrap(wire::DeleteGroupT{.name = items.name}));
  QueueState& state = add(
      {.topic = items.key, .fresh = items.first_offset(0), .wall_time = context_.loop.wall_time()});
  state.alter({});
  restore(state);
  context_.catalog.require(Sync::before_telling);
  // Without a position from the start, another group's acks could free items that are not done.
  store_floor(items.key);
  catching_up_.at_once(items.key);
}

void QueueSet::use(const Topic& items, const Work& work) {
  // A write to the catalog would fail, and end the service to readers too.
  if (context_.is_read_only())
    throw file_error("write to", context_.config.catalog_directory, EROFS);
  if (!states_.contains(items.key)) open(items);
  run_guarded(states_.at(items.key), [&](QueueState& state) {
    const auto schedule = [&] {
      if (const auto due = state.next_due()) catching_up_.in(*due - context_.loop.now(), items.key);
      storing_floors_.soon(items.key);
      changed_(items, state);
    };
    if (state.catch_up(items.first_offset(0), context_.thresholds.runs_per_chore))
      catching_up_.at_once(items.key);
    try {
      work(state);
    } catch (const Error&) {
      // The request is refused, but what has just run out must be seen to all the same.
      schedule();
      throw;
    }
    schedule();
  });
}

// Start-up has not read a queue's rows. Damage there closes that queue alone, after the broker has
// opened its catalog anew.
void QueueSet::run_guarded(QueueState& state, const Work& work) {
  if (context_.damage.unwritable.contains(state.topic()))
    throw Error{context_.damage.cause.value()};
  try {
    work(state);
  } catch (const CatalogFailure& failure) {
    context_.damage.note_failed_write(state.topic(), failure);
    throw;
  }
}

void QueueSet::catch_up(TopicKey key) {
  const auto found = states_.find(key);
  if (found == states_.end()) return;
  if (const Topic* const items = topics_.find(key)) return use(*items, [](QueueState&) {});
  bool has_rows = false;
  run_guarded(found->second, [&](QueueState& state) {
    has_rows = state.forget_before(state.fresh(), context_.thresholds.runs_per_chore);
  });
  if (has_rows) return catching_up_.at_once(key);
  QueueTables{context_.catalog}.forget(key);
  states_.erase(found);
}

void QueueSet::store_floor(TopicKey key) {
  const Topic* const items = topics_.find(key);
  if (items == nullptr) return;
  run_guarded(states_.at(key),
              [&](QueueState& state) { positions_.move_for_broker(*items, state.floor()); });
}

}  // namespace runnel::broker
