#include "queue/queues.h"

#include "stream/base/item_states.h"
#include "stream/base/logging.h"

namespace runnel::queue {
namespace {

using std::chrono::milliseconds;

// Of a queue whose items are on their first try, and so are likely to be taken in their order.
constexpr std::size_t least_items_ahead = 32;

/// Throws invalid_name.
std::string checked(std::string_view queue) {
  return items_topic(queue).substr(queue_prefix.size());
}

QueueInfo info_of(std::string_view queue, const wire::QueueStateT& state) {
  return {{state.max_tries, milliseconds{state.backoff_ms}, milliseconds{state.max_backoff_ms}},
          std::string{queue},
          state.ready,
          state.leased,
          state.delayed,
          state.dead,
          state.floor};
}

}  // namespace

std::string format_lease(const wire::QueueLease& lease) {
  return fmt::format("{}-{}", lease.item(), lease.secret());
}

wire::QueueLease parse_lease(std::string_view text) {
  const std::size_t dash = std::min(text.find('-'), text.size());
  const auto item = whole_number(text.substr(0, dash));
  const auto secret = whole_number(text.substr(std::min(dash + 1, text.size())));
  if (!item || !secret) throw Error{ErrorCode::invalid_argument, quote(text) + " is not a lease"};
  return {*item, *secret, 0};
}

std::vector<wire::QueueLease> Taken::leases() const {
  std::vector<wire::QueueLease> all;
  std::ranges::transform(items, std::back_inserter(all), &TakenItem::lease);
  return all;
}

Async<Taken> Queues::take(async::Admin& caller, std::string_view queue, Taking options,
                          async::Waiter& waiter) {
  limits::check_take(options.count);
  if (options.lease) limits::check_lease(*options.lease);
  std::set<Offset> unreadable;
  // It asks again if all that it got was damaged or deleted.
  for (;;) {
    const wire::TakenItemsT leased = co_await lease(caller, queue, options, waiter);
    Taken taken;
    if (leased.leases.empty()) co_return taken;
    taken.items = co_await read(queue, leased, unreadable);
    taken.ready = leased.ready;
    if (!taken.items.empty() || waiter.cancelled()) co_return taken;
  }
}

// The deadline is the client's to keep, so that it holds when the request is sent again.
Async<wire::TakenItemsT> Queues::lease(async::Admin& caller, std::string_view queue,
                                       const Taking& options, async::Waiter& waiter) {
  struct Call {
    std::optional<Result<wire::TakenItemsT>> answer;
    async::WaitList answered;
  };
  const auto call = std::make_shared<Call>();
  const auto keep_answer = [call](Result<wire::TakenItemsT> answer) {
    call->answer.emplace(std::move(answer));
    call->answered.notify_all();
  };
  const bool waits = clients_.loop.now() < options.deadline;
  const wire::TakeItemsT take{.queue = checked(queue),
                              .count = static_cast<std::uint32_t>(options.count),
                              .lease_ms = options.lease.value_or(0ms).count(),
                              .waits = waits};
  Connection& connection = clients_.connection;
  const Connection::RequestId request =
      connection.call<wire::TakenItemsT>(take, keep_answer, {}, caller.behalf());
  const auto end_wait = [&](bool takes_none) {
    connection.call(wire::EndWaitT{.request = request, .takes_none = takes_none},
                    [](const auto&) {});
  };

  for (Instant deadline = waits ? options.deadline : Instant::max();
       !call->answer && !waiter.cancelled();) {
    co_await call->answered.wait(waiter, deadline);
    if (call->answer || clients_.loop.now() < deadline) continue;
    deadline = Instant::max();
    end_wait(false);
  }
  if (!call->answer) {
    // The broker ends the takes of a connection that is lost.
    connection.withdraw(request);
    if (!connection.connected()) co_return wire::TakenItemsT{};
    connection.never_resend(request);
    end_wait(!options.outlasts_cancelling);
    while (!call->answer) co_await call->answered.wait();
  }
  co_return std::move(call->answer->value());
}

Async<std::vector<TakenItem>> Queues::read(std::string_view queue, const wire::TakenItemsT& leased,
                                           std::set<Offset>& unreadable) {
  const KnownTopic topic = from_wire(*leased.topic);
  std::vector<TakenItem> items;
  ItemReader::Stretch last;
  std::exception_ptr failure;
  wire::SettleItemsT damaged{.queue = std::string{queue}, .verdict = wire::Verdict::Unreadable};
  for (std::size_t index = 0; index < leased.leases.size() && !failure; ++index) {
    const wire::QueueLease& lease = leased.leases[index];
    const std::size_t left = leased.leases.size() - index;
    const bool is_dense = leased.leases.back().item() - lease.item() < 2 * left;
    const std::size_t ahead =
        std::max(is_dense ? left : 1, lease.tries() <= 1 ? least_items_ahead : 1);
    try {
      std::optional<StoredItem> item = co_await reader_.read(topic, lease.item(), ahead, last);
      // An item is missing if the queue was emptied, or if the lease has run out and another taker
      // has finished it.
      if (item) items.push_back({lease, std::move(*item)});
    } catch (const Error& error) {
      // An item that comes a second time was readable to the broker, so this host is at fault.
      if (error.code() == ErrorCode::damaged && unreadable.insert(lease.item()).second) {
        damaged.leases.push_back(lease);
      } else if (error.code() != ErrorCode::topic_deleted) {
        failure = std::current_exception();
      }
    }
  }
  if (failure) {
    items.clear();
    co_await give_back(queue, leased.leases);
    std::rethrow_exception(failure);
  }
  try {
    if (!damaged.leases.empty()) co_await settle(clients_.admin, std::move(damaged));
  } catch (const Error& error) {
    // They come again when their leases have run out, and the sound items must not wait for that.
    log(LogLevel::warning, "cannot report damaged items of queue {}: {}", quote(queue),
        error.what());
  }
  co_return items;
}

Async<> Queues::settle(async::Admin& caller, wire::SettleItemsT request) {
  items_topic(request.queue);
  limits::check_settling(request.leases.size(), request.reason);
  co_await caller.ask(std::move(request));
}

Async<> Queues::give_back(std::string_view queue, std::vector<wire::QueueLease> leases) {
  if (leases.empty()) co_return;
  wire::SettleItemsT request{
      .queue = std::string{queue}, .verdict = wire::Verdict::GiveBack, .leases = std::move(leases)};
  try {
    co_await settle(clients_.admin, std::move(request));
  } catch (const Error& error) {
    if (error.code() == ErrorCode::unknown_topic) co_return;
    log(LogLevel::warning, "items of queue {} that nobody got may stay on lease: {}", quote(queue),
        error.what());
  }
}

Async<QueueInfo> Queues::create(async::Admin& caller, std::string_view queue,
                                QueueSettings settings) {
  limits::check(settings);
  const std::string topic = items_topic(queue);
  const TopicSettings defaults;
  co_await caller.create_topic(topic, defaults);
  wire::OpenQueueT request{.queue = std::string{queue}, .alters = true};
  request.max_tries = settings.max_tries;
  if (settings.backoff) request.backoff_ms = settings.backoff->count();
  if (settings.max_backoff) request.max_backoff_ms = settings.max_backoff->count();
  const wire::QueueStateT state = co_await caller.ask<wire::QueueStateT>(std::move(request));
  co_return info_of(queue, state);
}

Async<QueueInfo> Queues::describe(async::Admin& caller, std::string_view queue) {
  const wire::DescribeQueueT request{.queue = checked(queue)};
  const wire::QueueStateT state = co_await caller.ask<wire::QueueStateT>(request);
  co_return info_of(queue, state);
}

Async<std::vector<ListedItem>> Queues::list_items(async::Admin& caller, std::string_view queue,
                                                  std::optional<ItemState> state,
                                                  std::size_t most) {
  std::vector<ListedItem> items;
  for (const ItemState listed : item_states) {
    if (state.value_or(listed) != listed) continue;
    wire::ListItemsT request{.queue = checked(queue), .state = raw(listed)};
    do {
      request.most =
          static_cast<std::uint32_t>(std::min(most - items.size(), limits::items_per_page));
      const wire::ItemPageT page = co_await caller.ask<wire::ItemPageT>(request);
      for (const wire::ItemRow& row : page.items) {
        ListedItem& item = items.emplace_back(ListedItem{row.item(), listed, row.tries()});
        if (row.until_ns() != 0) item.until = Timestamp{Duration{row.until_ns()}};
      }
      if (page.items.size() < request.most) break;
      request.due = page.due;
      request.first = page.next;
    } while (items.size() < most);
  }
  co_return items;
}

Async<std::uint64_t> Queues::redrive(async::Admin& caller, std::string_view queue,
                                     std::uint64_t most, const async::Waiter& waiter) {
  wire::RedriveT request{.queue = checked(queue), .count = most};
  do {
    const async::Completion<wire::RedrivenT> answered;
    // Sent twice, it could move more letters than were asked for.
    clients_.connection.never_resend(
        clients_.connection.call<wire::RedrivenT>(request, answered, {}, caller.behalf()));
    try {
      wire::RedrivenT step = co_await answered.result();
      request.count -= step.count;
      request.ends = std::move(step.ends);
    } catch (const Error& error) {
      throw request.count < most ? with_outcome(error, Outcome::unknown) : error;
    }
  } while (request.count > 0 && !request.ends.empty() && !waiter.cancelled());
  co_return most - request.count;
}

Async<> Queues::remove(async::Admin& caller, std::string_view queue) {
  const std::string topic = items_topic(queue);
  try {
    co_await caller.delete_topic(topic);
  } catch (const Error& error) {
    throw error.code() == ErrorCode::unknown_topic ? no_such_queue(queue) : error;
  }
}

Async<> Queues::for_each_name(async::Admin& caller, std::string_view name,
                              std::function<Async<bool>(std::string_view)> visit) {
  const auto visit_topic = [&](const TopicInfo& topic) -> Async<bool> {
    if (!topic.name.starts_with(queue_prefix)) co_return false;
    co_return co_await visit(std::string_view{topic.name}.substr(queue_prefix.size()));
  };
  co_await caller.for_each_topic(std::string{queue_prefix}.append(name), visit_topic);
}

}  // namespace runnel::queue
