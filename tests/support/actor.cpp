// Clients that tests run as processes of their own, so that they can be killed.
#include <fcntl.h>
#include <runnel/broker_consumer.h>
#include <runnel/consumer.h>
#include <runnel/producer.h>
#include <runnel/pubsub/remote.h>
#include <unistd.h>

#include <fstream>
#include <iostream>
#include <thread>

#include "stream/base/descriptor.h"
#include "tools/cli/output.h"

namespace runnel::test {
namespace {

// Four threads write "KEY NUMBER" to topic t until SIGTERM, and then print each key and its count.
void produce(const std::string& broker, const std::string& name) {
  StreamWriter writer = Producer{broker}.open_topic("t", {.flush_interval = 2ms});
  constexpr int keys_per_thread = 16;
  std::array<std::size_t, 4> rounds{};
  const auto key_of = [&](std::size_t thread, int key) {
    return name + std::to_string(thread * keys_per_thread + key);
  };
  {
    std::vector<std::jthread> threads;
    threads.reserve(rounds.size());
    for (std::size_t thread = 0; thread < rounds.size(); ++thread) {
      threads.emplace_back([&, thread] {
        for (std::size_t& round = rounds.at(thread); !tools::interrupted(); ++round) {
          for (int key = 0; key < keys_per_thread; ++key) {
            writer.write_record({.key = key_of(thread, key), .value = std::to_string(round)});
          }
          std::this_thread::sleep_for(10ms);
        }
      });
    }
  }
  writer.close();
  for (std::size_t thread = 0; thread < rounds.size(); ++thread) {
    for (int key = 0; key < keys_per_thread; ++key)
      std::cout << key_of(thread, key) << ' ' << rounds.at(thread) << '\n';
  }
}

// Appends "NAME KEY VALUE" to a log that all members share, so that it shows their true order.
void be_member(const std::string& broker, const std::string& name, const std::string& log_path) {
  const Descriptor log{::open(log_path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC)};
  StreamReader reader = Consumer{broker}.open_topic("t", {.group = "g", .until = Until::never});
  while (!tools::interrupted()) {
    for (const RecordView& record : reader.poll(20ms, 50)) {
      std::string line =
          name + ' ' + std::string{record.key.value()} + ' ' + std::string{record.value};
      // A size that divides a page keeps kill -9 from tearing the write.
      line.resize(31, ' ');
      line += '\n';
      if (::write(log.get(), line.data(), line.size()) < 0)
        throw std::runtime_error{"cannot write the log"};
    }
  }
  reader.ack();
}

// Reads all of t, waits for a line of input, and then tries to ack it or commit it atomically.
void finish_late(const std::string& broker, const std::string& how) {
  StreamReader reader = Consumer{broker}.open_topic(
      "t", {.group = "g", .until = Until::current_end, .ack_mode = AckMode::manual});
  AtomicWriter writer = Producer{broker}.open_atomic({"out"});
  while (reader.has_more_records()) writer.write_record("out", reader.read_record().value);
  if (how == "commit_again") {
    writer.commit(reader.progress());
    writer.write_record("out", "made from no new input");
  }
  std::cout << "waiting\n" << std::flush;
  std::cin.ignore();
  how == "ack" ? reader.ack() : writer.commit(reader.progress());
}

// Prints each item of topic t, and waits for a line of input inside on_event for the item "hold".
void subscribe_remotely(const std::string& broker) {
  pubsub::RemoteBroker<std::string> remote{{.broker = broker, .topic = "t"}};
  remote.subscribe([](const std::string& item) {
    std::cout << item << '\n' << std::flush;
    if (item == "hold") std::cin.ignore();
  });
  remote.await_shutdown();
}

// Prints each value of topic t, from the files that its notifications name.
void read_notified_files(const std::string& broker) {
  BrokerConsumer consumer{broker, "t", {.group = "notified", .until = Until::current_end}};
  while (const auto batch = consumer.receive_notification(60s)) {
    std::string bytes(batch->extent.num_bytes, '\0');
    std::ifstream{batch->path}
        .seekg(static_cast<std::streamoff>(raw(batch->extent.file_offset)))
        .read(bytes.data(), std::ssize(bytes));
    format::BatchContent content;
    if (const auto defect = format::check_batch(bytes, batch->segment, batch->extent, content))
      throw std::runtime_error{std::string{*defect}};
    const char* at = content.records.data();
    for (std::uint32_t count = 0; count < batch->extent.new_records; ++count)
      std::cout << format::decode_record(std::exchange(at, format::next_record(at))).value << '\n';
    consumer.send_ack(*batch);
  }
}

}  // namespace
}  // namespace runnel::test

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  runnel::tools::catch_interrupts();
  if (words.at(0) == "produce") runnel::test::produce(words.at(1), words.at(2));
  if (words.at(0) == "member") runnel::test::be_member(words.at(1), words.at(2), words.at(3));
  if (words.at(0) == "notified") runnel::test::read_notified_files(words.at(1));
  if (words.at(0) == "remote") runnel::test::subscribe_remotely(words.at(1));
  if (words.at(0) == "late") runnel::test::finish_late(words.at(1), words.at(2));
} catch (const std::exception& error) {
  std::cerr << "failed: " << error.what() << '\n';
  return 1;
}
