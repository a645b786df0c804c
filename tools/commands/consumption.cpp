#include "tools/commands/consumption.h"

#include <poll.h>

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "stream/base/errors.h"
#include "tools/cli/output.h"
#include "tools/cli/values.h"

namespace runnel::tools {
namespace {

constexpr std::chrono::milliseconds ack_interval{100};

template <class Ack>
void unless_evicted(const Ack& ack) {
  try {
    ack();
  } catch (const Error& error) {
    // The library has said so, and the reader is back in the group.
    if (error.code() != ErrorCode::evicted) throw;
  }
}

}  // namespace

std::size_t Consumption::print_ready(std::uint64_t most) {
  const Records records = next_records(most);
  if (!records.empty()) write_out(records);
  if (Clock::now() >= next_ack_) ack();
  return records.size();
}

Records Consumption::next_records(std::uint64_t most) {
  try {
    return reader_.poll(0ns, std::min<std::uint64_t>(most, default_poll_records));
  } catch (const Error& error) {
    if (error.code() == ErrorCode::damaged) ack();
    throw;
  }
}

void Consumption::write_out(const Records& records) {
  text_.clear();
  line_ends_.clear();
  auto batch = records.batches().begin();
  std::size_t left_in_batch = batch->size();
  for (const RecordView& record : records) {
    if (left_in_batch-- == 0) left_in_batch = (++batch)->size() - 1;
    if (form_ == Form::value) {
      text_.append(record.value);
    } else if (form_ == Form::json) {
      boost::json::value line = to_json(record);
      // So that `produce --json` can make a topic of the same shape.
      if (batch->partition->count > 1) line.get_object()["partitions"] = batch->partition->count;
      text_.append(boost::json::serialize(line));
    } else {
      // Escaped, so that a value cannot pass for a line of another topic.
      text_.append(record.topic).append(" ").append(escape(record.value));
    }
    text_ += '\n';
    line_ends_.push_back(text_.size());
  }
  if (has_group_) backlog_.add(records, line_ends_);
  try {
    print(text_);
  } catch (const std::exception&) {
    ack_taken();
    throw;
  }
  unacked_ = has_group_;
  printed_ += records.size();
  progress_.update(printed_, printed_bytes());
}

void Consumption::ack() {
  if (!has_group_) return;
  unacked_ = false;
  if (backlog_.drain()) {
    // Also with nothing printed, since a gap moves the position too.
    unless_evicted([this] { reader_.ack(); });
  } else {
    ack_taken();
    if (!interrupted()) throw OutputClosed{};
  }
  next_ack_ = Clock::now() + ack_interval;
}

void Consumption::ack_taken() {
  const OutputBacklog::Taken taken = backlog_.collect_taken();
  if (taken.empty()) return;
  // A topic that a pattern matched may have been deleted since.
  for (const PartitionName& held : reader_.assignment()) {
    const auto last = taken.find({held.topic, held.index});
    if (last == taken.end()) continue;
    unless_evicted([&] {
      reader_.ack({.topic = held.topic, .partition = held.index, .offset = last->second});
    });
  }
}

// Also watches standard output, so that `--follow | head` ends without waiting for a record.
void Consumption::wait(int input) {
  std::array<pollfd, 3> watched{
      {{reader_.descriptor(), POLLIN, 0}, {STDOUT_FILENO, 0, 0}, {input, POLLIN, 0}}};
  ::poll(watched.data(), watched.size(), unacked_ ? static_cast<int>(ack_interval.count()) : 1000);
  if (watched[1].revents == 0) return;
  ack();
  throw OutputClosed{};
}

}  // namespace runnel::tools
