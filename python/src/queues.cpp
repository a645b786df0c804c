#include "python/src/bindings.h"
#include "python/src/lent_record.h"
#include "python/src/mailbox.h"
#include "python/src/record.h"
#include "stream/base/item_states.h"

namespace runnel::python {
namespace {

using namespace nb::literals;
using Queues = const Handle<QueueClient>&;

/// From an item, a lease, or several of either.
QueueClient::Leases leases_of(nb::handle items) {
  const auto lease_of = [](nb::handle item) {
    if (nb::isinstance<QueueItem>(item)) return nb::cast<const QueueItem&>(item).lease;
    if (nb::isinstance<nb::str>(item)) return nb::cast<std::string>(item);
    throw nb::type_error("give an item, its lease, or a list of those");
  };
  if (nb::isinstance<QueueItem>(items) || nb::isinstance<nb::str>(items)) return {lease_of(items)};
  QueueClient::Leases leases;
  for (const nb::handle item : items) leases.push_back(lease_of(item));
  return leases;
}

/// Items with bytes of their own, for a call that Ctrl-C may leave running.
struct NewItems {
  void add(nb::handle value, nb::handle key, nb::handle headers, std::string dedup_id,
           nb::handle delay) {
    if (value.is_none()) throw nb::type_error("an item's value must not be None");
    const Copied& copy = copies.emplace_back(Lent{value, key, headers, {}, {}}.record);
    items.push_back({copy.record, std::move(dedup_id), duration_of(delay).value_or(0ms)});
  }

  std::list<Copied> copies;
  std::vector<NewItem> items;
};

std::vector<Offset> add_items(Queues self, const std::string& queue,
                              std::shared_ptr<NewItems> items) {
  return interruptibly([client = self.share(), queue, items = std::move(items)] {
    return client->add(queue, items->items);
  });
}

Offset add_one(Queues self, const std::string& queue, nb::handle value, nb::handle key,
               nb::handle headers, nb::handle delay, const std::optional<std::string>& dedup_id) {
  if (dedup_id == "") throw Error{ErrorCode::invalid_argument, "a dedup id must not be empty"};
  const auto items = std::make_shared<NewItems>();
  items->add(value, key, headers, dedup_id.value_or(""), delay);
  return add_items(self, queue, items).at(0);
}

std::vector<Offset> add_many(Queues self, const std::string& queue, nb::handle values,
                             nb::handle delay,
                             const std::optional<std::vector<std::string>>& dedup_ids) {
  if (nb::isinstance<nb::str>(values) || nb::isinstance<nb::bytes>(values))
    throw nb::type_error("give a list of values");
  const nb::list all{values};
  if (dedup_ids && (dedup_ids->size() != all.size() || std::ranges::count(*dedup_ids, "") > 0))
    throw Error{ErrorCode::invalid_argument, "each value needs a dedup id that is not empty"};
  const auto items = std::make_shared<NewItems>();
  for (std::size_t index = 0; index < all.size(); ++index)
    items->add(all[index], nb::none(), nb::none(), dedup_ids ? (*dedup_ids)[index] : "", delay);
  return add_items(self, queue, items);
}

TakeOptions take_options_of(std::size_t count, nb::handle lease, nb::handle wait) {
  return {count, duration_of(lease).value_or(0ms),
          duration_of(wait).value_or(std::chrono::milliseconds::max())};
}

// Whatever is thrown before get() cancels the take.
std::vector<QueueItem> take_items(Queues self, const std::string& queue, std::size_t count,
                                  nb::handle lease, nb::handle wait) {
  PendingTake pending = self.get().begin_take(queue, take_options_of(count, lease, wait));
  wait_until([&](auto time) { return pending.wait_for(time); });
  check_signals();
  // If the interpreter's exit has closed the client, this ends a daemon thread quietly.
  std::ignore = self.get();
  return pending.get();
}

PendingTake begin_take(Queues self, const Mailbox& mailbox, std::uint64_t ticket,
                       const std::string& queue, std::size_t count, nb::handle lease,
                       nb::handle wait) {
  return self.get().begin_take(queue, take_options_of(count, lease, wait),
                               [reply = mailbox.reply_to(ticket)] { reply->send(nullptr); });
}

void bind_queue_types(nb::module_& module) {
  Class<QueueItem>{module, "QueueItem"}
      .def_ro("id", &QueueItem::id)
      .def_ro("lease", &QueueItem::lease)
      .def_ro("tries", &QueueItem::tries)
      .def_prop_ro("value", [](const QueueItem& item) { return bytes_of(item.value); })
      .def_prop_ro("key", [](const QueueItem& item) { return bytes_of(item.key.value_or(absent)); })
      .def_prop_ro("headers", [](const QueueItem& item) { return headers_of(item.headers); })
      .plain()
      .def("__repr__", [](const QueueItem& item) {
        return nb::str{"<QueueItem {}, try {}, value={!r}>"}.format(item.id, item.tries,
                                                                    bytes_of(item.value));
      });
  Class<ListedItem>{module, "ListedItem"}
      .def_ro("id", &ListedItem::id)
      .def_prop_ro(
          "state",
          [](const ListedItem& item) { return std::string{queue::format_item_state(item.state)}; })
      .def_ro("tries", &ListedItem::tries)
      .def_prop_ro("until", [](const ListedItem& item) { return as_datetime(item.until); })
      .plain()
      .def("__repr__", [](const ListedItem& item) {
        return fmt::format("<ListedItem {}, {}, {} tries>", item.id,
                           queue::format_item_state(item.state), item.tries);
      });
  Class<PendingTake>{module, "_Take"}
      .def("get", &PendingTake::get)
      .def("cancel", &PendingTake::cancel);
  Class<QueueInfo>{module, "QueueInfo"}
      .def_ro("name", &QueueInfo::name)
      .def_ro("ready", &QueueInfo::ready)
      .def_ro("leased", &QueueInfo::leased)
      .def_ro("delayed", &QueueInfo::delayed)
      .def_ro("dead", &QueueInfo::dead)
      .def_prop_ro("max_tries", [](const QueueInfo& queue) { return queue.max_tries; })
      .def_prop_ro("backoff", [](const QueueInfo& queue) { return in_seconds(queue.backoff); })
      .def_prop_ro("max_backoff",
                   [](const QueueInfo& queue) { return in_seconds(queue.max_backoff); })
      .plain()
      .def("__repr__", [](const QueueInfo& queue) {
        return nb::str{"<QueueInfo {!r}: {} ready, {} leased, {} delayed, {} dead>"}.format(
            queue.name, queue.ready, queue.leased, queue.delayed, queue.dead);
      });
}

}  // namespace

void bind_queues(nb::module_& module) {
  using Name = const std::string&;
  bind_queue_types(module);
  closing_class<QueueClient>(module, "QueueClient")
      .def("__init__", connect<QueueClient>, "broker"_a = nb::none(), "options"_a)
      .def("add", add_one, "queue"_a, "value"_a.none(), nb::kw_only(), "key"_a = nb::none(),
           "headers"_a = nb::none(), "delay"_a = nb::none(), "dedup_id"_a = nb::none())
      .def("add_many", add_many, "queue"_a, "values"_a, nb::kw_only(), "delay"_a = nb::none(),
           "dedup_ids"_a = nb::none())
      .def("take", take_items, "queue"_a, "count"_a = 1, nb::kw_only(),
           "lease"_a = in_seconds(TakeOptions{}.lease), "wait"_a.none() = 0)
      .def("_begin_take", begin_take, "mailbox"_a, "ticket"_a, "queue"_a, "count"_a,
           "lease"_a.none(), "wait"_a.none())
      .def(
          "ack",
          [](Queues self, Name queue, nb::handle items) {
            ask(self, &QueueClient::ack, queue, leases_of(items));
          },
          "queue"_a, "items"_a)
      .def(
          "release",
          [](Queues self, Name queue, nb::handle items, nb::handle delay) {
            ask(self, &QueueClient::release, queue, leases_of(items), duration_of(delay));
          },
          "queue"_a, "items"_a, "delay"_a = nb::none())
      .def(
          "reject",
          [](Queues self, Name queue, nb::handle items, Name reason) {
            ask(self, &QueueClient::reject, queue, leases_of(items), reason);
          },
          "queue"_a, "items"_a, "reason"_a = "")
      .def(
          "extend",
          [](Queues self, Name queue, nb::handle items, nb::handle lease) {
            ask(self, &QueueClient::extend, queue, leases_of(items),
                duration_of(lease).value_or(0ms));
          },
          "queue"_a, "items"_a, "lease"_a)
      .def(
          "create",
          [](Queues self, Name queue, std::optional<std::uint32_t> tries, nb::handle backoff,
             nb::handle cap) {
            return ask(self, &QueueClient::create, queue,
                       QueueSettings{tries, duration_of(backoff), duration_of(cap)});
          },
          "queue"_a, nb::kw_only(), "max_tries"_a = nb::none(), "backoff"_a = nb::none(),
          "max_backoff"_a = nb::none())
      .def("describe", by_names(&QueueClient::describe), "queue"_a)
      .def(
          "items",
          [](Queues self, Name name, const std::optional<std::string>& state, std::size_t count) {
            return ask(self, &QueueClient::items, name,
                       state ? std::optional{queue::parse_item_state(*state)} : std::nullopt,
                       count);
          },
          "queue"_a, "state"_a = nb::none(), "count"_a = 1000)
      .def("names", by_names(&QueueClient::list))
      .def(
          "redrive",
          [](Queues self, Name queue, std::optional<std::uint64_t> count) {
            return ask(self, &QueueClient::redrive, queue, count.value_or(UINT64_MAX));
          },
          "queue"_a, "count"_a = nb::none())
      .def("delete", by_names(&QueueClient::remove), "queue"_a);
}

}  // namespace runnel::python
