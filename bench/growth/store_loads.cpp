#include <netinet/in.h>
#include <runnel/consumer.h>
#include <runnel/producer.h>

#include <iostream>
#include <thread>

#include "bench/growth/loads.h"
#include "stream/base/address.h"
#include "stream/base/descriptor.h"

namespace runnel::bench {
namespace {

void report(std::string_view load, Server& server) {
  const Server::Load idle = server.idle_load();
  const double restart = server.restart_ms();
  std::cout << fmt::format(
      "{}: {} MiB, restart in {:.0f} ms; idle, the broker takes {:.2f}% of a core and all clients "
      "{:.2f}%\n",
      load, server.peak_mib(), restart, idle.broker, idle.this_process);
}

}  // namespace

void measure_connections(Server& server) {
  Producer{server.address()}.publish("t", {}, "x");
  std::vector<StreamReader> readers;
  while (readers.size() < 1000) {
    readers.push_back(Consumer{server.address()}.open_topic(
        "t", {.group = std::to_string(readers.size() % 100), .until = Until::never}));
  }
  report("1,000 readers in 100 groups", server);
}

void measure_topics(Server& server) {
  for (int first = 0; first < 10'000; first += 100) {
    Producer producer{server.address()};
    for (int topic = first; topic < first + 100; ++topic)
      producer.publish(fmt::format("topic/{}", topic), {}, "x");
  }
  report("10,000 topics with a record each", server);
}

void measure_history(Server& server) {
  StreamWriter writer = Producer{server.address()}.create_topic("t", {.flush_bytes = 1});
  std::uint64_t written = 0;
  for (const std::uint64_t commits : {100'000, 1'000'000}) {
    for (; written < commits; ++written) writer.write_record("x");
    writer.commit();
    const double commit = median_of(301, [&](std::size_t) {
      ++written;
      return milliseconds_of([&] { writer.write_tracked({}).get(); });
    });
    StreamReader reader = Consumer{server.address()}.open_topic(
        "t", {.until = Until::never, .read_ahead_bytes = 1_KiB});
    const double seek = median_of(301, [&](std::size_t run) {
      return milliseconds_of([&] {
        reader.seek("t", From::offset(run * 7919 * 7919 % (commits - 1000)));
        reader.read_record();
      });
    });
    report(
        fmt::format("{} one-record commits (a commit takes {:.2f} ms, a seek and read {:.2f} ms)",
                    commits, commit, seek),
        server);
  }
}

void measure_udp_burst(Server& server) {
  constexpr std::uint64_t datagrams = 500'000;
  constexpr std::uint64_t topics = 1000;
  const Descriptor out{::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  const sockaddr_in target{
      AF_INET, htons(Address::parse(server.udp_address()).port), {htonl(INADDR_LOOPBACK)}};
  const double sending = milliseconds_of([&] {
    const Clock::time_point start = Clock::now();
    for (std::uint64_t number = 0; number < datagrams; ++number) {
      if (number % 50 == 0) std::this_thread::sleep_until(start + number * 20us);
      const std::string text = fmt::format("s/{} {:<100}", number % topics, number / topics);
      ::sendto(out.get(), text.data(), text.size(), 0, reinterpret_cast<const sockaddr*>(&target),
               sizeof target);
    }
  });
  const std::int64_t files = server.open_files();
  std::uint64_t sound = 0;
  StreamReader reader = Consumer{server.address()}.open_topic("s/+");
  for (Records records; !(records = reader.poll(3s)).empty();) {
    for (const RecordView& record : records)
      sound += record.value == fmt::format("{:<100}", record.offset) ? 1 : 0;
  }
  reader.close();
  report(fmt::format("{} datagrams over {} topics in {:.0f} ms ({} stored in order, {} open files)",
                     datagrams, topics, sending, sound, files),
         server);
}

}  // namespace runnel::bench
