// Writes a topic's records into a file, until the topic's writers have closed.
#include <runnel/admin.h>
#include <runnel/consumer.h>

#include <fstream>
#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 4) {
    std::cerr << "usage: stream-consumer HOST:PORT TOPIC FILE\n";
    return 2;
  }
  runnel::Admin{argv[1]}.create_topic(argv[2]);  // So that it can start before the producer.
  const runnel::Consumer consumer{argv[1]};
  auto reader = consumer.open_topic(argv[2], {.until = runnel::Until::writers_closed});

  std::ofstream file{argv[3], std::ios::binary};
  std::uint64_t records = 0;
  while (file && reader.has_more_records()) {
    file << reader.read_record().value;  // A view of checksummed bytes, good until the next read.
    ++records;
  }
  if (file.close(); !file) throw std::runtime_error{std::string{"cannot write "} + argv[3]};
  if (reader.writer_was_lost())
    throw std::runtime_error{"the producer died, so the file may be short"};
  std::cerr << "received " << records << " records\n";
} catch (const std::exception& error) {
  std::cerr << "stream-consumer: " << error.what() << '\n';
  return 1;
}
