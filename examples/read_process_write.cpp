// Reads a topic, and writes each record in upper case to a second and its length to a third,
// exactly once. Run as many copies as you like, and kill them or the broker at any time.
#include <runnel/consumer.h>
#include <runnel/producer.h>

#include <algorithm>
#include <iostream>

using namespace runnel::literals;

int main(int argc, char** argv) try {
  if (argc != 5) {
    std::cerr << "usage: read-process-write HOST:PORT INPUT UPPER LENGTHS\n";
    return 2;
  }
  auto reader = runnel::Consumer{argv[1]}.open_topic(
      argv[2], {.group = "read-process-write", .ack_mode = runnel::AckMode::manual});
  auto writer =
      runnel::Producer{argv[1]}.open_atomic({argv[3], argv[4]}, {.buffer_bytes = 128_MiB});

  while (!reader.ended()) {
    for (const runnel::RecordView& record : reader.poll(1s, 1000)) {
      std::string upper{record.value};
      std::ranges::transform(upper, upper.begin(), [](unsigned char c) { return std::toupper(c); });
      writer.write_record(argv[3], {.key = record.key, .value = upper});
      writer.write_record(argv[4], {.key = record.key, .value = std::to_string(upper.size())});
    }
    try {
      writer.commit(reader.progress());  // Both outputs and the input's position, or nothing.
    } catch (const runnel::Error& error) {
      // Another member has some of these records now. The reader has been rewound, so go on.
      if (error.code() != runnel::ErrorCode::evicted) throw;
    }
  }
} catch (const std::exception& error) {
  std::cerr << "read-process-write: " << error.what() << '\n';
  return 1;
}
