#include "tools/consumption.h"

#include <poll.h>

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "stream/errors.h"
#include "tools/output.h"
#include "tools/values.h"

namespace runnel::tools {
namespace {

constexpr std::chrono::milliseconds ack_interval{100};

std::string to_json(const RecordView& record) {
  boost::json::object object{{"topic", record.topic},
                             {"partition", record.partition},
                             {"offset", record.offset},
                             {"timestamp", format_time(record.timestamp)},
                             {"id", record.id().to_string()}};
  if (record.key) {
    set_bytes(object, "key", *record.key);
  } else {
    object["key"] = nullptr;
  }
  set_bytes(object, "value", record.value);
  boost::json::array& headers = object["headers"].emplace_array();
  for (const Header header : record.headers) {
    boost::json::object& entry = headers.emplace_back(boost::json::object{}).as_object();
    set_bytes(entry, "name", header.name);
    set_bytes(entry, "value", header.value);
  }
  return boost::json::serialize(object);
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
  for (const RecordView& record : records) {
    if (form_ == Form::value) {
      text_.append(record.value);
    } else if (form_ == Form::json) {
      text_.append(to_json(record));
    } else {
      // Escaped, so that a value cannot pass for a line of another topic.
      text_.append(record.topic).append(" ").append(escape(record.value));
    }
    text_ += '\n';
  }
  print(text_);
  unacked_ = has_group_;
  printed_ += records.size();
  bytes_ += text_.size();
  progress_.update(printed_, bytes_);
}

void Consumption::ack() {
  next_ack_ = Clock::now() + ack_interval;
  try {
    unacked_ = false;
    // Also with nothing printed, since a gap moves the position too.
    if (has_group_) reader_.ack();
  } catch (const Error& error) {
    // The library has said so, and the reader is back in the group.
    if (error.code() != ErrorCode::evicted) throw;
  }
}

// Also watches standard output, so that `--follow | head` ends without waiting for a record.
void Consumption::wait(int input) {
  std::array<pollfd, 3> watched{
      {{reader_.descriptor(), POLLIN, 0}, {STDOUT_FILENO, 0, 0}, {input, POLLIN, 0}}};
  ::poll(watched.data(), watched.size(), unacked_ ? static_cast<int>(ack_interval.count()) : 1000);
  if (watched[1].revents != 0) throw OutputClosed{};
}

}  // namespace runnel::tools
