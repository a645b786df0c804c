// The clients of the cold tier's benchmark. Each role prints its figures on one line.
#include <runnel/consumer.h>
#include <runnel/producer.h>

#include <algorithm>
#include <iostream>
#include <random>
#include <thread>

namespace runnel::bench {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// Random bytes, so that the server cannot compress them.
void fill(const std::string& broker, const std::string& topic, std::uint64_t records) {
  StreamWriter writer = Producer{broker}.open_topic(topic);
  std::mt19937_64 random{std::random_device{}()};
  std::array<std::uint64_t, 13> value{};
  for (std::uint64_t count = 0; count < records; ++count) {
    std::ranges::generate(value, std::ref(random));
    const std::string_view bytes{reinterpret_cast<const char*>(value.data()), 100};
    writer.write_record({.key = bytes.substr(0, 8), .value = bytes});
  }
  writer.close();
}

/// The records that it has read, and the seconds that it took.
void replay(const std::string& broker, const std::string& topic, bool only_one_partition) {
  ReaderOptions options{.until = Until::current_end};
  if (only_one_partition) options.partitions = {0};
  const Clock::time_point start = Clock::now();
  StreamReader reader = Consumer{broker}.open_topic(topic, options);
  std::uint64_t records = 0;
  while (!reader.ended()) {
    for (const RecordView& record : reader.poll(1s)) records += record.value.size() / 100;
  }
  std::cout << records << ' ' << Seconds{Clock::now() - start}.count() << '\n';
}

/// The 99th percentile of the seconds from a record's intended time until it is read.
void live(const std::string& broker, const std::string& topic, std::size_t records) {
  StreamWriter writer = Producer{broker}.open_topic(topic);
  StreamReader reader =
      Consumer{broker}.open_topic(topic, {.from = From::end(), .until = Until::never});
  const auto time_of = [start = Clock::now() + 50ms](std::size_t index) {
    return start + index * 2ms;
  };
  const std::jthread writing{[&] {
    for (std::size_t index = 0; index < records; ++index) {
      std::this_thread::sleep_until(time_of(index));
      writer.write_record(std::string(100, 'x'));
      writer.commit();
    }
  }};
  std::vector<double> delays;
  while (delays.size() < records) {
    std::ignore = reader.read_record();
    delays.push_back(Seconds{Clock::now() - time_of(delays.size())}.count());
  }
  std::ranges::sort(delays);
  std::cout << delays[records * 99 / 100] << '\n';
}

}  // namespace
}  // namespace runnel::bench

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const std::string& role = words.at(0);
  if (role == "fill") runnel::bench::fill(words.at(1), words.at(2), std::stoull(words.at(3)));
  if (role == "live") runnel::bench::live(words.at(1), words.at(2), std::stoull(words.at(3)));
  if (role.starts_with("replay"))
    runnel::bench::replay(words.at(1), words.at(2), role == "replay-one");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
