#pragma once

#include <runnel/consumer.h>
#include <unistd.h>

#include "tools/cli/output_backlog.h"
#include "tools/cli/progress.h"

namespace runnel::tools {

/// Prints a reader's records, and acks those that have arrived. The reader must ack by hand.
class Consumption {
 public:
  enum class Form : std::uint8_t { value, topic_and_value, json };

  Consumption(StreamReader& reader, Form form, bool has_group)
      : reader_{reader}, form_{form}, has_group_{has_group} {}

  /// Prints up to `most` of the records that are ready, and returns how many that were.
  std::size_t print_ready(std::uint64_t most);
  /// Waits a while for records, or until `input` is readable.
  void wait(int input = -1);
  /// Waits for the reader of standard output to take all that was printed, and acks what it took.
  void ack();

 private:
  using Clock = std::chrono::steady_clock;

  Records next_records(std::uint64_t most);
  void write_out(const Records& records);
  void ack_taken();

  StreamReader& reader_;
  const Form form_;
  const bool has_group_;
  Progress progress_{"read", form_ != Form::topic_and_value&& ::isatty(STDOUT_FILENO) == 0};
  OutputBacklog backlog_;
  std::string text_;
  std::vector<std::size_t> line_ends_;
  std::uint64_t printed_ = 0;
  bool unacked_ = false;
  Clock::time_point next_ack_ = Clock::now();
};

}  // namespace runnel::tools
