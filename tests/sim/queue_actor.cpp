#include "tests/sim/queue_actor.h"

#include "stream/base/rare_path.h"
#include "tests/sim/audits.h"

namespace runnel::sim {

using Verdict = queue::QueueState::Verdict;

QueueActor::QueueActor(World& home, QueueHistory& history)
    : ReaderActor{home, AsAdministrator{}, *history.journal, {.until = Until::current_end}},
      history_{history},
      codec_{history.items->topic.info.id},
      session_{*this, 2, [this](const Error& error) { note(error); }},
      intake_{*this, 1, [this](const Error& error) { note(error); }} {
  state_.apply(history.rules);
  if (!world.has_exclusive_writers)
    register_writer(history.items->topic,
                    [this](const auto& writer) { intake_.registered(writer); });
  for (const History* topic : {history.journal, history.dead_letters})
    register_writer(topic->topic, [this](const auto& writer) { session_.registered(writer); });
}

bool QueueActor::expects(const Error& error) const {
  // An earlier try to add an item may have arrived late.
  return error.code() == ErrorCode::conflict || (!history_.is_whole() && comes_of_deletion(error));
}

void QueueActor::note(const Error& error) {
  ReaderActor::note(error);
  if (error.code() == ErrorCode::closed) exit();
}

void QueueActor::use(const RecordView& record) {
  rare_path<"simulation: a queue replays its journal">();
  codec_.replay(record.value, state_, {now(), wall_time()}, record.timestamp);
}

bool QueueActor::act() {
  if (!history_.is_whole()) exit();
  if (!replayed_) {
    replayed_ = ended();
    return ReaderActor::act();
  }
  if (!has_delays_) recall_delays();
  if (has_delays_ != true) return connection.connected();
  if (intake_.ready() && adds_left_ > 0 && !adding_ && !looking_) begin_adding();
  if (!session_.ready()) return session_.committing() && connection.connected();
  if (end_ == 0 || state_.counts(end_).ready == 0) look_at_items();
  std::vector<Task> answers;
  state_.expire(now());
  settle(answers);
  take(answers);
  if (answers.empty() && !state_.has_changes()) return false;
  commit(answers);
  return true;
}

void QueueActor::recall_delays() {
  has_delays_ = false;
  connection.call<wire::TagsT>(
      queue::delays_request(history_.items->topic.key, wall_time()),
      [this](Result<wire::TagsT> found) {
        if (const Error* error = found.error()) return exit(*error);
        for (const auto& [item, until] : queue::delays_in(found.value(), {now(), wall_time()}))
          state_.delay_new(item, until);
        has_delays_ = true;
      });
}

void QueueActor::begin_adding() {
  adding_ = true;
  const std::size_t writer =
      history_.unconfirmed ? *history_.unconfirmed : history_.items->add_writer();
  const std::string id = std::to_string(writer);
  const wire::FindTagsT request{.topic = history_.items->topic.key,
                                .names = {queue::id_tag_name(id)}};
  connection.call<wire::TagsT>(request, [this, writer, id](Result<wire::TagsT> found) {
    if (const Error* error = found.error()) return exit(*error);
    add(writer, id, queue::items_in(found.value()));
  });
}

void QueueActor::add(std::size_t writer, const std::string& id,
                     std::map<std::string, Offset> known) {
  const auto finish = [this] {
    history_.unconfirmed.reset();
    adding_ = false;
    --adds_left_;
  };
  // An id is kept by the wall clock.
  if (history_.unconfirmed && world.clock_has_jumped) return finish();
  History& items = *history_.items;
  const std::unique_ptr<Draft> draft = items.draft(writer, 0);
  if (!std::exchange(history_.unconfirmed, writer)) items.wrote(writer);
  queue::ItemTags tags{std::move(known), {now(), wall_time()}};
  if (!tags.add({draft->record, id, 1ms * (one_in(2) ? 0 : below(1500))})) {
    rare_path<"simulation: an item is known by its id">();
    items.saw({0, tags.ids(0).at(0)}, items.value_of(writer, 0));
    return finish();
  }
  intake_.write(0, 0, draft->record);
  const auto settled = [this, writer, finish,
                        until = tags.not_before().at(0)](const MaybeError& failure) {
    adding_ = false;
    if (failure) return;
    history_.items->told(writer, 0, Fate::committed);
    state_.delay_new(intake_.first_offset(), history_.not_before[intake_.first_offset()] = until);
    end_ = std::max(end_, intake_.first_offset() + 1);
    // Its caller may not have got the answer, and then adds it again.
    if (one_in(20)) return;
    finish();
  };
  intake_.commit({}, settled, tags.take());
}

void QueueActor::look_at_items() {
  if (adding_ || std::exchange(looking_, true)) return;
  connection.call<wire::LocatedT>(locate_request(history_.items->topic.key, {}, From::end()),
                                  [this](Result<wire::LocatedT> answer) {
                                    looking_ = false;
                                    if (const Error* error = answer.error()) return exit(*error);
                                    end_ = answer.value().end_offsets.at(0);
                                  });
}

void QueueActor::take(std::vector<Task>& answers) {
  for (std::uint64_t count = 1 + below(20); count > 0; --count) {
    const Instant expires = now() + up_to(1s);
    const auto delivery = state_.take(end_, random_id(), expires);
    if (!delivery) return;
    const Offset item = delivery->lease.item;
    expect(!history_.acked.contains(item) || !history_.acked[item],
           "item {} is handed out after its ack", item);
    // A lease is stored by the wall clock.
    expect(history_.leases[item] <= now() || world.clock_has_jumped,
           "item {} is handed out while it is leased", item);
    expect(history_.not_before[item] <= now() || world.clock_has_jumped,
           "item {} is handed out before its delay is over", item);
    expect(delivery->tries <= history_.rules.max_tries, "item {} has had too many tries", item);
    history_.acked.erase(item);
    answers.emplace_back([this, lease = delivery->lease, expires] {
      history_.leases[lease.item] = expires;
      // Some takers never come back.
      if (!one_in(20)) held_.push_back(lease);
    });
  }
}

void QueueActor::settle(std::vector<Task>& answers) {
  for (const queue::Lease& lease : std::exchange(held_, {})) {
    const bool has_run_out = history_.leases[lease.item] <= now();
    expect(state_.is_current(lease) != has_run_out, "the lease on item {} ends at the wrong time",
           lease.item);
    if (has_run_out) continue;
    const Verdict verdict =
        one_in(3) ? one_of({Verdict::release, Verdict::reject, Verdict::give_back}) : Verdict::ack;
    const auto delay =
        one_in(2) ? std::nullopt : std::optional{std::chrono::milliseconds{below(500)}};
    const std::uint64_t ready_before = state_.counts(end_).ready;
    state_.settle(lease, {verdict, delay}, now());
    history_.leases.erase(lease.item);
    if (verdict == Verdict::release) {
      answers.emplace_back(
          [this, item = lease.item, until = now() + delay.value_or(history_.rules.backoff)] {
            history_.not_before[item] = until;
          });
    }
    if (verdict == Verdict::give_back) {
      expect(state_.counts(end_).ready > ready_before, "item {} is given back, and is not ready",
             lease.item);
    }
    if (verdict != Verdict::ack) continue;
    history_.acked[lease.item] = false;
    answers.emplace_back([this, item = lease.item] { history_.acked[item] = true; });
  }
}

void QueueActor::commit(const std::vector<Task>& answers) {
  std::vector<Offset> buried;
  for (const auto& [last, reason] : state_.dead(1 + below(5))) {
    rare_path<"simulation: a queue's item is dead">();
    session_.write(1, 0, {.value = std::to_string(buried.emplace_back(last.lease.item))});
  }
  session_.write(0, 0, {.value = codec_.make_record(state_, buried, {now(), wall_time()})});
  session_.commit({}, [this, answers, buried](const MaybeError& failure) {
    if (failure && failure->code() != ErrorCode::disk_full) return exit(*failure);
    // The takers hear nothing, and the next record makes up for this one.
    if (failure) return codec_.record_lost();
    state_.bury(buried);
    for (const Task& answer : answers) answer();
  });
}

void audit_queue(World& world, const QueueHistory& queue, bool finished) {
  if (!queue.is_whole()) return;
  std::set<Offset> dead;
  const auto letters = read_to_the_end(world, *queue.dead_letters);
  for (const auto& [place, value] : letters->values) {
    const Offset item = std::stoull(value);
    expect(dead.insert(item).second, "the dead letter of item {} is repeated", item);
    expect(!queue.acked.contains(item) || !queue.acked.at(item), "item {} is acked and dead", item);
  }
  const Offset end = finished ? describe(world, *queue.items).partitions[0].end_offset : 0;
  for (Offset item = 0; item < end; ++item)
    expect(dead.contains(item) || queue.acked.contains(item), "item {} of a queue was lost", item);
}

}  // namespace runnel::sim
