#include "bench/throughput.h"

#include <runnel/admin.h>
#include <runnel/broker_server.h>
#include <runnel/consumer.h>
#include <runnel/format/batch.h>
#include <runnel/producer.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "bench/payloads.h"
#include "stream/errors.h"
#include "stream/temporary_directory.h"

namespace runnel::bench {
namespace {

using Clock = std::chrono::steady_clock;
constexpr std::string_view topic = "bench";

/// What the processes tell each other.
struct Board {
  std::array<char, 64> address{};
  std::atomic<bool> broker_ready;
  std::atomic<bool> reader_ready;
  std::atomic<std::uint64_t> checked;
  Clock::time_point first_write;
  Clock::time_point last_read;
};

void run_broker(const std::filesystem::path& directory, Board& board) {
  sigset_t stop;
  sigemptyset(&stop);
  sigaddset(&stop, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &stop, nullptr);
  BrokerServer broker{{.data_directory = directory, .listen = "127.0.0.1:0"}};
  broker.address().copy(board.address.data(), board.address.size() - 1);
  board.broker_ready = true;
  int signal = 0;
  sigwait(&stop, &signal);
  broker.stop();
}

void run_writer(const Workload& workload, Board& board) {
  Payloads payloads{workload.record_bytes};
  StreamWriter writer = Producer{board.address.data()}.open_topic(topic);
  board.first_write = Clock::now();
  std::uint64_t number = 0;
  Record record;
  if (workload.partitions > 1)
    record.key = std::string_view{reinterpret_cast<const char*>(&number), sizeof number};
  for (; number < workload.records; ++number) {
    record.value = payloads.value(number);
    writer.write_record(record);
  }
  writer.close();
}

void run_reader(const Workload& workload, Board& board) {
  const Payloads payloads{workload.record_bytes};
  Admin{board.address.data()}.create_topic(
      topic, {.partitions = workload.partitions, .durability = workload.durability});
  StreamReader reader = Consumer{board.address.data()}.open_topic(topic, {.group = "bench"});
  board.reader_ready = true;
  std::uint64_t count = 0;
  // Numbers that rise within their own partition, and are as many as were written, are each there
  // once.
  std::vector<std::uint64_t> least(workload.partitions);
  while (!reader.ended()) {
    for (const RecordView& record : reader.poll(1s)) {
      const bool keyed = record.key && record.key->size() == sizeof count;
      const std::uint64_t number =
          keyed ? format::load<std::uint64_t>(record.key->data()) : record.offset;
      if (number < least[record.partition] || number >= workload.records ||
          !payloads.matches(number, record.value) ||
          record.partition != (keyed ? murmur2_partition(*record.key, workload.partitions) : 0)) {
        throw make_error(ErrorCode::damaged, "offset {} of partition {} is not what was written",
                         record.offset, record.partition);
      }
      least[record.partition] = number + 1;
      if (++count == workload.records) board.last_read = Clock::now();
    }
    board.checked = count;
  }
  if (count != workload.records) {
    throw make_error(ErrorCode::damaged, "{} records were written and {} were read",
                     workload.records, count);
  }
}

}  // namespace

Measurement measure_throughput(const Workload& workload,
                               const std::function<void(std::uint64_t)>& on_progress) {
  if (workload.records == 0 || workload.record_bytes > max_record_bytes) {
    throw Error{ErrorCode::invalid_argument,
                "the benchmark needs at least one record, of at most 64 MiB"};
  }
  if (workload.partitions == 0 || workload.partitions > format::max_partitions) {
    throw make_error(ErrorCode::invalid_argument, "the number of partitions must be from 1 to {}",
                     format::max_partitions);
  }
  const TemporaryDirectory directory{workload.parent_directory, "runnel-bench"};
  const Shared<Board> board;
  const auto wait_until = [&](const std::function<bool()>& done) {
    for (on_progress(board->checked); !done(); on_progress(board->checked))
      std::this_thread::sleep_for(20ms);
  };

  Child broker{"broker", [&] { run_broker(directory.path(), *board); }};
  wait_until([&] { return broker.finished() || board->broker_ready; });
  Child reader{"reader", [&] { run_reader(workload, *board); }};
  wait_until([&] { return reader.finished() || board->reader_ready; });
  Child writer{"writer", [&] { run_writer(workload, *board); }};
  wait_until([&] {
    broker.finished();
    const bool read = reader.finished();
    return writer.finished() && read;
  });
  broker.signal(SIGUSR1);
  wait_until([&] { return broker.finished(); });
  return {std::chrono::duration<double>{board->last_read - board->first_write}.count(),
          broker.usage(), writer.usage(), reader.usage()};
}

}  // namespace runnel::bench
