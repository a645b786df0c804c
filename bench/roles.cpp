#include "bench/roles.h"

#include <runnel/admin.h>
#include <runnel/broker_server.h>
#include <runnel/consumer.h>
#include <runnel/producer.h>
#include <sys/prctl.h>

#include <csignal>
#include <thread>

#include "bench/payloads.h"
#include "stream/base/errors.h"

namespace runnel::bench {
namespace {

constexpr std::string_view topic = "bench";

Clock::time_point intended_time(const Workload& workload, const Board& board,
                                std::uint64_t number) {
  const std::chrono::duration<double> offset{static_cast<double>(number) /
                                             static_cast<double>(workload.rate)};
  return board.start.load() + std::chrono::duration_cast<Clock::duration>(offset);
}

std::string_view line_of(const Workload& workload, std::uint64_t number) {
  return workload.lines[number % workload.lines.size()];
}

// The scheduler may otherwise leave two threads that spin on one core.
void keep_to_one_core(std::size_t index) {
  cpu_set_t cores;
  ::sched_getaffinity(0, sizeof cores, &cores);
  std::vector<int> allowed;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &cores)) allowed.push_back(core);
  }
  CPU_ZERO(&cores);
  CPU_SET(allowed.at(index % allowed.size()), &cores);
  ::sched_setaffinity(0, sizeof cores, &cores);
}

// Most of the wait is left to the other threads, which need a core too.
void wait_until(Clock::time_point time, bool spin) {
  std::this_thread::sleep_until(spin ? time - 300us : time);
  while (Clock::now() < time) {
  }
}

/// A source writes every record whose number leaves its index as the remainder.
void run_source(const Workload& workload, Board& board, StreamWriter& writer,
                std::uint64_t number) {
  Payloads payloads{workload.record_bytes};
  const Clock::time_point end = workload.duration.count() > 0
                                    ? board.start.load() + workload.duration
                                    : Clock::time_point::max();
  const std::uint64_t records_per_look_at_clock =
      workload.commit_each || workload.rate > 0 ? 1 : 256;
  Record record;
  if (workload.partitions > 1)
    record.key = std::string_view{reinterpret_cast<const char*>(&number), sizeof number};
  std::uint64_t count = 0;
  while (number < workload.records &&
         (workload.rate > 0 ? intended_time(workload, board, number) : Clock::now()) < end) {
    for (std::uint64_t left = records_per_look_at_clock; left > 0 && number < workload.records;
         --left) {
      record.value = workload.lines.empty() ? payloads.value(number) : line_of(workload, number);
      if (workload.rate > 0) wait_until(intended_time(workload, board, number), workload.spin);
      writer.write_record(record);
      if (workload.commit_each) {
        writer.commit();
      } else if (workload.rate > 0) {
        writer.commit_async();
      }
      number += workload.sources();
      ++count;
    }
  }
  board.written += count;
}

/// Numbers that rise within their source and their own partition, and are as many as were written,
/// are each there once.
class Checker {
 public:
  explicit Checker(const Workload& workload)
      : workload_{workload},
        payloads_{workload.record_bytes},
        least_(std::size_t{workload.partitions} * workload.sources()) {}

  /// Returns the record's number.
  std::uint64_t check(const RecordView& record) {
    if (!workload_.lines.empty()) {
      if (record.offset != least_[0]++ || record.value != line_of(workload_, record.offset))
        throw mismatch(record);
      return record.offset;
    }
    const std::uint64_t number =
        record.value.size() < sizeof number ? 0 : format::load<std::uint64_t>(record.value.data());
    const std::uint64_t sources = workload_.sources();
    std::uint64_t& least =
        least_[record.partition * sources + (sources == 1 ? 0 : number % sources)];
    const std::string_view key = record.value.substr(0, sizeof number);
    if (number < least || number >= workload_.records || !payloads_.matches(number, record.value) ||
        (workload_.partitions > 1 &&
         (record.key != key || record.partition != murmur2_partition(key, workload_.partitions)))) {
      throw mismatch(record);
    }
    least = number + 1;
    return number;
  }

 private:
  static Error mismatch(const RecordView& record) {
    return make_error(ErrorCode::damaged, "offset {} of partition {} is not what was written",
                      record.offset, record.partition);
  }

  const Workload& workload_;
  Payloads payloads_;
  std::vector<std::uint64_t> least_;
};

Latencies percentiles_of(std::vector<double> samples) {
  std::ranges::sort(samples);
  Latencies result{};
  std::ranges::transform(latency_percentiles, result.begin(), [&](double percent) {
    return samples[static_cast<std::size_t>(static_cast<double>(samples.size()) * percent / 100)];
  });
  return result;
}

}  // namespace

void run_broker(const std::filesystem::path& directory, const Workload& workload, Board& board) {
  sigset_t stop;
  sigemptyset(&stop);
  sigaddset(&stop, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &stop, nullptr);
  BrokerServer broker{{.data_directory = directory, .listen = "127.0.0.1:0"}};
  Admin{broker.address()}.create_topic(topic, {.partitions = workload.partitions,
                                               .durability = workload.durability,
                                               .compression = workload.compression});
  if (workload.as_user) {
    Admin admin{broker.address()};
    admin.create_user("bench").copy(board.token.data(), board.token.size() - 1);
    admin.grant("bench", Right::write, {.topic = std::string{topic}});
    admin.grant("bench", Right::read, {.topic = std::string{topic}, .group = "*"});
  }
  broker.address().copy(board.address.data(), board.address.size() - 1);
  ++board.ready;
  int signal = 0;
  sigwait(&stop, &signal);
  broker.stop();
}

void run_writer(const Workload& workload, Board& board, std::uint32_t index) {
  StreamWriter writer =
      Producer{board.address.data(), {.access = workload.access, .token = board.token.data()}}
          .open_topic(topic, {.exclusive = workload.exclusive});
  // The kernel may otherwise oversleep by 50 microseconds, which would count as latency.
  ::prctl(PR_SET_TIMERSLACK, 1);
  ++board.ready;
  while (board.start.load() == Clock::time_point{}) std::this_thread::sleep_for(1ms);
  std::vector<std::future<void>> sources(workload.threads);
  for (std::uint32_t thread = 0; thread < workload.threads; ++thread) {
    sources[thread] = std::async(std::launch::async, [&, thread] {
      if (workload.spin) keep_to_one_core(workload.readers + index * workload.threads + thread);
      std::this_thread::sleep_until(board.start.load());
      run_source(workload, board, writer, index * workload.threads + thread);
    });
  }
  for (auto& source : sources) source.get();
  writer.close();
}

void run_reader(const Workload& workload, Board& board, std::uint32_t index) {
  Checker checker{workload};
  Board::Reader& mine = board.readers.at(index);
  std::vector<double> latencies;
  const bool times_records = workload.rate > 0 && index == 0;
  mine.first_poll = Clock::now();
  StreamReader reader =
      Consumer{board.address.data(), {.access = workload.access, .token = board.token.data()}}
          .open_topic(topic, {.group = std::to_string(index), .spin = workload.spin});
  if (workload.spin) keep_to_one_core(index);
  ++board.ready;
  while (!reader.ended()) {
    const Records records = reader.poll(1s);
    const Clock::time_point arrival = Clock::now();
    for (const RecordView& record : records) {
      const std::uint64_t number = checker.check(record);
      if (!times_records) continue;
      latencies.push_back(std::chrono::duration<double, std::micro>{
          arrival - intended_time(workload, board, number)}
                              .count());
    }
    if (!records.empty()) mine.last_read = Clock::now();
    mine.checked += records.size();
  }
  if (mine.checked != board.written) {
    throw make_error(ErrorCode::damaged, "{} records were written and {} were read",
                     board.written.load(), mine.checked.load());
  }
  if (!latencies.empty()) board.latency = percentiles_of(std::move(latencies));
}

}  // namespace runnel::bench
