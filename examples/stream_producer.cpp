// Sends a file to a topic, a line to a record. stream_consumer.cpp puts it together again.
#include <runnel/producer.h>

#include <fstream>
#include <iostream>

using namespace runnel::literals;

int main(int argc, char** argv) try {
  if (argc != 4) {
    std::cerr << "usage: stream-producer HOST:PORT TOPIC FILE\n";
    return 2;
  }
  std::ifstream file{argv[3], std::ios::binary};
  if (file.peek(); !file) throw std::runtime_error{std::string{"cannot read "} + argv[3]};

  runnel::Producer producer{argv[1]};
  // Small segments, so that even a modest file rolls.
  auto writer = producer.create_topic(
      argv[2], {.flush_bytes = 256_KiB, .flush_interval = 10ms, .segment_bytes = 1_MiB});

  // Each record keeps its newline, and a very long line takes several, so any file will do.
  std::string line(64_KiB, '\0');
  while (file.getline(line.data(), std::ssize(line)).gcount() > 0 && !file.bad()) {
    const auto length = static_cast<std::size_t>(file.gcount());
    if (file.good()) line[length - 1] = '\n';
    writer.write_record(std::string_view{line.data(), length});
    file.clear();
  }
  if (file.bad()) throw std::runtime_error{std::string{"cannot read "} + argv[3]};

  writer.close();  // Returns once every record is on stable storage.
  std::cerr << "sent " << writer.committed_records() << " records\n";
} catch (const std::exception& error) {
  std::cerr << "stream-producer: " << error.what() << '\n';
  return 1;
}
