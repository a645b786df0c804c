// What merging and compaction gain, and what they cost.
#include <fmt/format.h>
#include <runnel/admin.h>
#include <runnel/consumer.h>
#include <runnel/producer.h>

#include <iostream>
#include <thread>

#include "bench/growth/loads.h"
#include "bench/payloads.h"

namespace runnel::bench {
namespace {

constexpr std::size_t value_bytes = 100;
constexpr std::size_t key_bytes = 8;

/// `after_each` gets the number of the record.
void write_keyed(StreamWriter writer, std::uint64_t records, std::uint64_t keys,
                 const std::function<void(StreamWriter&, std::uint64_t)>& after_each = {}) {
  Payloads payloads{value_bytes};
  for (std::uint64_t number = 0; number < records; ++number) {
    const std::string key = fmt::format("{:0{}}", number * 7919 % keys, key_bytes);
    writer.write_record({.key = key, .value = payloads.value(number)});
    if (after_each) after_each(writer, number);
  }
  writer.close();
}

std::uint64_t replay(const Server& server, std::string_view topic) {
  StreamReader reader = Consumer{server.address()}.open_topic(topic, {.until = Until::current_end});
  std::uint64_t records = 0;
  while (!reader.ended()) records += reader.poll(1s).size();
  return records;
}

double replay_ms(const Server& server, std::string_view topic) {
  return median_of(7, [&](std::size_t) { return milliseconds_of([&] { replay(server, topic); }); });
}

std::size_t segment_files(const Server& server) {
  return std::ranges::count_if(
      std::filesystem::recursive_directory_iterator{server.directory()},
      [](const auto& entry) { return entry.path().extension() == ".seg"; });
}

/// Of another topic's commits, at 500 a second, for as long as `work` runs.
double commit_p99_ms(const Server& server, const std::function<void()>& work) {
  StreamWriter writer = Producer{server.address()}.create_topic("other");
  std::vector<double> times;
  for (auto running = std::async(std::launch::async, work);
       running.wait_for(2ms) != std::future_status::ready;) {
    times.push_back(milliseconds_of([&] {
      writer.write_record("x");
      writer.commit();
    }));
  }
  std::ranges::sort(times);
  return times.at(times.size() * 99 / 100);
}

}  // namespace

void measure_small_commits(Server& server) {
  constexpr std::uint64_t records = 600'000;
  constexpr std::uint64_t keys = 100'003;
  Producer producer{server.address()};
  // Ten minutes at 1,000 a second, as the default interval would cut them.
  write_keyed(producer.create_topic("small", {.partitions = 64, .flush_bytes = 10 * 120}), records,
              keys);
  const auto catalog_share = [&] {
    return 100.0 * static_cast<double>(file_size(server.directory() / "catalog.db")) /
           (records * (key_bytes + value_bytes));
  };
  const double share_before = catalog_share();
  const double before = replay_ms(server, "small");
  const double merging = milliseconds_of([&] { Admin{server.address()}.compact_topic("small"); });
  const double share = catalog_share();
  write_keyed(producer.create_topic("large", {.partitions = 64}), records, keys);
  const double large = replay_ms(server, "large");
  std::cout << fmt::format(
      "600,000 keyed records in commits of 10 over 64 partitions, merged in {:.0f} ms: the catalog "
      "goes from {:.0f}% to {:.2f}% of the payload, and a replay from {:.1f} to {:.2f} times that "
      "of "
      "large flushes\n",
      merging, share_before, share, before / large, replay_ms(server, "small") / large);
}

void measure_small_files(Server& server) {
  Producer producer{server.address()};
  for (int count = 0; count < 5000; ++count) producer.create_topic("t").write_record("x");
  Admin{server.address()}.compact_topic("t");
  std::cout << fmt::format("5,000 writers of one record each, merged: {} records in {} files\n",
                           replay(server, "t"), segment_files(server));
}

void measure_compaction(Server& server) {
  Admin admin{server.address()};
  for (const std::uint64_t records : {1'000'000, 10'000'000}) {
    const std::string topic = std::to_string(records);
    write_keyed(Producer{server.address()}.create_topic(topic), records, records / 10);
    const double quiet = commit_p99_ms(server, [] { std::this_thread::sleep_for(3s); });
    admin.alter_topic(topic, {.compact = true});
    double time = 0;
    const double busy =
        commit_p99_ms(server, [&] { time = milliseconds_of([&] { admin.compact_topic(topic); }); });
    std::cout << fmt::format(
        "{} records compacted to {} in {:.0f} ms, with the broker at {} MiB; another topic's p99 "
        "goes from {:.2f} to {:.2f} ms\n",
        records, replay(server, topic), time, server.peak_mib(), quiet, busy);
  }
}

}  // namespace runnel::bench
