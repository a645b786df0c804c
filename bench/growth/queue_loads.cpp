#include <runnel/queues.h>

#include <fmt/core.h>

#include <iostream>

#include "bench/growth/loads.h"

namespace runnel::bench {
namespace {

void report(std::string_view load, double adding_ms, Server& server, QueueClient& queues) {
  const double round_trip = median_of(301, [&](std::size_t) {
    return milliseconds_of([&] {
      queues.add("q", {.record = {.value = "now"}});
      queues.ack("q", {queues.take("q").at(0).lease});
    });
  });
  const Server::Load idle = server.idle_load();
  const double restart = server.restart_ms();
  std::cout << fmt::format(
      "{}: added in {:.1f} s, {} MiB, a catalog of {} MiB, restart in {:.0f} ms; one more is "
      "added, taken and acked in {:.2f} ms; "
      "idle, the broker takes {:.2f}% of a core\n",
      load, adding_ms / 1000, server.peak_mib(), file_size(server.directory() / "catalog.db") >> 20,
      restart, round_trip, idle.broker);
}

}  // namespace

void measure_delayed_items(Server& server) {
  QueueClient queues{server.address()};
  std::vector<NewItem> items(10'000, {.record = {.value = "resize 7.png"}});
  // Neighbours with the same delay would share a row of the catalog.
  for (std::size_t index = 0; index < items.size(); ++index)
    items[index].delay = 1h + 1min * (index * 37 % 100);
  std::uint64_t added = 0;
  double adding_ms = 0;
  for (const std::uint64_t total : {100'000, 10'000'000}) {
    adding_ms += milliseconds_of([&] {
      for (; added < total; added += items.size()) queues.add("q", items);
    });
    report(fmt::format("{} delayed items", queues.describe("q").delayed), adding_ms, server,
           queues);
  }
}

void measure_many_queues(Server& server) {
  QueueClient queues{server.address()};
  const double adding_ms = milliseconds_of([&] {
    for (int number = 0; number < 10'000; ++number)
      queues.add(std::to_string(number), {.record = {.value = "later"}, .delay = 1h});
  });
  report("10,000 queues with a delayed item each", adding_ms, server, queues);
}

}  // namespace runnel::bench
