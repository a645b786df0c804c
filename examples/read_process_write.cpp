// Reads a topic, and writes each record in upper case to a second and its length to a third,
// exactly once, until it is stopped. Run as many copies as you like, and kill them or the broker at
// any time.
#include <runnel/consumer.h>
#include <runnel/producer.h>

#include <algorithm>
#include <iostream>

namespace {

using namespace runnel::literals;

constexpr std::size_t largest_poll = 1000;

void process(const runnel::RecordView& record, runnel::AtomicWriter& writer,
             std::string_view upper_topic, std::string_view lengths_topic) {
  std::string upper{record.value};
  std::ranges::transform(upper, upper.begin(), [](unsigned char c) { return std::toupper(c); });
  writer.write_record(upper_topic, {.key = record.key, .value = upper});
  writer.write_record(lengths_topic, std::to_string(upper.size()));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 5) {
    std::cerr << "usage: read-process-write HOST:PORT INPUT UPPER LENGTHS\n";
    return 2;
  }
  auto reader = runnel::Consumer{argv[1]}.open_topic(
      argv[2], {.group = "read-process-write",
                .until = runnel::Until::never,
                .ack_mode = runnel::AckMode::manual,
                .on_gap = [](const runnel::Gap& gap) { std::cerr << gap.message << '\n'; }});
  auto writer = runnel::Producer{argv[1]}.open_atomic({argv[3], argv[4]});

  for (std::size_t most = largest_poll;;) {
    try {
      for (const runnel::RecordView& record : reader.poll(1s, most))
        process(record, writer, argv[3], argv[4]);
      writer.commit(reader.progress());  // Both outputs and the input's position, or nothing.
      most = std::min(2 * most, largest_poll);
    } catch (const runnel::Error& error) {
      // Another member has some of these records now. The reader has been rewound, so go on.
      if (error.code() == runnel::ErrorCode::evicted) continue;
      if (error.code() != runnel::ErrorCode::limit_exceeded || most == 1) throw;
      // The output is too much for one commit, so read the same records in smaller steps.
      writer.abort();
      reader.rewind();
      most = 1;
    }
  }
} catch (const std::exception& error) {
  std::cerr << "read-process-write: " << error.what() << '\n';
  return 1;
}
