#include "tests/sim/queue_actor.h"

#include "stream/base/rare_path.h"
#include "tests/sim/audits.h"
#include "tests/sim/reader_actor.h"

namespace runnel::sim {
namespace {

using wire::Verdict;
constexpr std::string_view queue_name = "q";

}  // namespace

QueueActor::QueueActor(World& home, QueueHistory& history) : Actor{home}, history_{history} {}

QueueActor::~QueueActor() { history_.unconfirmed.merge(adding_); }

bool QueueActor::may_write() const { return !history_.is_shared || !world.has_exclusive_writers; }

void QueueActor::write(std::uint64_t more) {
  if (may_write()) adds_left_ += more / 3;
  if (is_created_ && may_write() && one_in(3)) start(redrive(), redrives_);
}

void QueueActor::surprise() { write(0); }

Async<> QueueActor::attempt(Async<> call, std::size_t& running) {
  ++running;
  try {
    co_await std::move(call);
  } catch (const Error& error) {
    exit(error);
  }
  --running;
}

bool QueueActor::act() {
  if (!is_created_ && creations_ == 0) start(create(), creations_);
  if (!is_created_) return false;
  if (workers_ < 3) start(work(), workers_);
  if (adds_ >= 3) return false;
  std::vector<std::size_t> numbers;
  for (std::uint64_t count = 1 + below(6); count > 0; --count) {
    if (!history_.unconfirmed.empty()) {
      numbers.push_back(history_.unconfirmed.extract(history_.unconfirmed.begin()).value());
    } else if (adds_left_ > 0) {
      --adds_left_;
      // An id may come again at any time, also while its first call is under way.
      const bool repeats = !history_.additions.empty() && one_in(5);
      numbers.push_back(history_.additions.size() - (repeats ? 1 : 0));
      if (repeats) continue;
      const auto& added = history_.additions.emplace_back(QueueHistory::Addition{
          fmt::format("item {}{}", numbers.back(), std::string(below(99), '.')),
          1ms * one_of<std::uint64_t>({0, 0, 300, below(1500)})});
      history_.not_before_by_value[added.value] = now() + added.delay;
    }
  }
  if (numbers.empty()) return false;
  adding_.insert(numbers.begin(), numbers.end());
  start(add(std::move(numbers)), adds_);
  return true;
}

Async<> QueueActor::create() {
  const QueueSettings settings{history_.rules.max_tries, history_.rules.backoff};
  const QueueInfo made = co_await queue::Queues::create(clients_.admin, queue_name, settings);
  history_.first_item = history_.first_item.value_or(made.floor);
  is_created_ = true;
}

Async<> QueueActor::add(std::vector<std::size_t> numbers) {
  std::vector<NewItem> items;
  for (const std::size_t number : numbers) {
    const QueueHistory::Addition& addition = history_.additions[number];
    items.push_back({{.value = addition.value}, std::to_string(number), addition.delay});
  }
  const std::vector<Offset> ids = co_await queues_.add(clients_.admin, queue_name, items);
  for (std::size_t index = 0; index < numbers.size(); ++index) {
    QueueHistory::Addition& addition = history_.additions[numbers[index]];
    if (addition.id) rare_path<"simulation: an item is known by its id">();
    // An id is kept by the wall clock.
    expect(addition.id.value_or(ids[index]) == ids[index] || world.clock_has_jumped,
           "{} is repeated, as item {}", quote(addition.value), ids[index]);
    addition.id = ids[index];
    history_.items->saw({0, ids[index]}, addition.value);
    adding_.erase(numbers[index]);
  }
}

Async<> QueueActor::work() {
  const Instant began = now();
  queue::Taking options{.count = one_in(2) ? 1 : 1 + below(20),
                        .deadline = began + (one_in(3) ? 0s : up_to(3s)),
                        .outlasts_cancelling = one_in(2)};
  if (!one_in(6)) options.lease = 1ms * (1 + below(1000));
  const auto waiter = std::make_shared<async::Waiter>();
  if (one_in(8)) after(up_to(one_in(2) ? 1ms : 1s), [waiter] { waiter->cancel(); });
  const queue::Taken taken = co_await queues_.take(clients_.admin, queue_name, options, *waiter);
  const Instant surely_until = options.lease ? began + *options.lease : Instant{};
  const Instant at_most_until = options.lease ? now() + *options.lease : Instant::max();
  for (const queue::TakenItem& item : taken.items) {
    check_delivery(item, began);
    history_.leases[item.lease.item()] = {now(), surely_until};
  }
  std::vector<wire::QueueLease> left = taken.leases();
  // Some takers never come back.
  if (options.lease && one_in(15)) co_return;
  while (!left.empty()) {
    if (one_in(3)) co_await sleep_for(up_to(one_in(4) ? 1s : 20ms));
    std::vector<wire::QueueLease> some;
    std::erase_if(left, [&](const wire::QueueLease& lease) {
      if (!some.empty() && one_in(3)) return false;
      some.push_back(lease);
      return true;
    });
    co_await settle(std::move(some), surely_until, at_most_until);
  }
}

void QueueActor::check_delivery(const queue::TakenItem& item, Instant began) {
  const Offset id = item.lease.item();
  const std::string value{item.content.fields().value};
  history_.items->saw({0, id}, value);
  expect(!history_.acks.contains(id) || history_.acks[id] >= began,
         "item {} is handed out after its ack", id);
  expect(item.lease.tries() <= history_.rules.max_tries, "item {} has had too many tries", id);
  // While no broker runs, a queue's clock follows the wall clock.
  if (world.clock_has_jumped) return;
  const auto is_broken = [&](const QueueHistory::Promise& promise) {
    return promise.since < began && now() < promise.until;
  };
  expect(!is_broken(history_.leases[id]), "item {} is handed out while it is leased", id);
  expect(!is_broken(history_.delays[id]) && history_.not_before_by_value[value] <= now(),
         "item {} is handed out before its delay is over", id);
}

Async<> QueueActor::settle(std::vector<wire::QueueLease> leases, Instant surely_until,
                           Instant at_most_until) {
  const bool is_hold = at_most_until == Instant::max();
  wire::SettleItemsT request{.queue = std::string{queue_name}, .leases = leases};
  if (one_in(3))
    request.verdict =
        one_of({Verdict::Release, Verdict::Reject, Verdict::GiveBack, Verdict::Extend});
  if (request.verdict == Verdict::Extend || (request.verdict == Verdict::Release && one_in(2)))
    request.time_ms = 1 + below(500);
  const Verdict verdict = request.verdict;
  const Instant sent = now();
  const Instant until = sent + 1ms * request.time_ms.value_or(history_.rules.backoff.count());
  for (const wire::QueueLease& lease : leases) {
    history_.leases.erase(lease.item());
    if (verdict == Verdict::Ack) history_.acks.try_emplace(lease.item(), Instant::max());
  }
  try {
    co_await queue::Queues::settle(clients_.admin, std::move(request));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::conflict && error.code() != ErrorCode::item_done) throw;
    // Any other verdict is refused like this when it is sent twice.
    expect(verdict != Verdict::Ack || error.code() == ErrorCode::item_done ||
               now() >= surely_until || world.clock_has_jumped,
           "a lease ends too soon: {}", error.what());
    co_return;
  }
  expect(sent < at_most_until || verdict == Verdict::GiveBack || world.clock_has_jumped,
         "the lease on item {} is taken after it has run out", leases[0].item());
  for (const wire::QueueLease& lease : leases) {
    if (verdict == Verdict::Ack) history_.acks[lease.item()] = now();
    if (!is_hold && (verdict == Verdict::Release || verdict == Verdict::Extend))
      history_.delays[lease.item()] = {now(), until};
  }
}

Async<> QueueActor::redrive() {
  const async::Waiter never_cancelled;
  const std::uint64_t most = 1 + below(8);
  const std::uint64_t moved =
      co_await queues_.redrive(clients_.admin, queue_name, most, never_cancelled);
  expect(moved <= most, "a redrive has moved {} letters in place of {}", moved, most);
  if (moved > 0) rare_path<"simulation: dead letters are put back">();
}

bool is_emptied(World& world, const QueueHistory& queue) {
  auto state = world.machine.request<wire::QueueStateT>(
      wire::DescribeQueueT{.queue = std::string{queue_name}});
  if (!state) return false;
  const wire::QueueStateT& counts = state.value();
  if (counts.floor < counts.end) return false;
  expect(counts.ready + counts.leased + counts.delayed == 0, "an empty queue counts items");
  return describe(world, *queue.items).partitions[0].end_offset == counts.end;
}

void audit_queue(World& world, const QueueHistory& queue, bool finished) {
  std::set<Offset> dead;
  const auto letters = read_to_the_end(world, *queue.dead_letters);
  for (const auto& [place, id] : letters->ids) {
    expect(dead.insert(id).second, "the dead letter of item {} is repeated", id);
    expect(!queue.acks.contains(id) || queue.acks.at(id) == Instant::max(),
           "item {} is acked and dead", id);
    const std::string& value = letters->values.at(place);
    // A letter with no value is known by its reason.
    const bool is_damaged = value.starts_with("damaged: ");
    expect(!is_damaged || world.has_rotted, "the letter of item {} has lost its value", id);
    if (!is_damaged) queue.items->saw({0, id}, value);
  }
  if (!finished) return;
  const Offset end = describe(world, *queue.items).partitions[0].end_offset;
  const PartitionInfo all_letters = describe(world, *queue.dead_letters).partitions[0];
  // The letters that were put back are no longer there to be read, so they can only be counted.
  std::uint64_t unexplained = 0;
  std::uint64_t maybe_acked = 0;
  for (Offset item = queue.first_item.value_or(0); item < end; ++item) {
    if (dead.contains(item)) continue;
    if (!queue.acks.contains(item)) ++unexplained;
    if (queue.acks.contains(item) && queue.acks.at(item) == Instant::max()) ++maybe_acked;
  }
  const std::uint64_t put_back = all_letters.first_offset;
  expect(unexplained <= put_back, "{} items of a queue were lost", unexplained - put_back);
  // A damaged letter is put back as another letter.
  if (world.has_rotted) return;
  expect(put_back <= unexplained + maybe_acked, "a dead letter is repeated");
  if (queue.is_shared) return;
  expect(end >= queue.additions.size() + put_back,
         "an item or a letter that was put back was lost");
  expect(end == queue.additions.size() + put_back || world.clock_has_jumped,
         "an item or a letter that was put back is repeated");
}

}  // namespace runnel::sim
