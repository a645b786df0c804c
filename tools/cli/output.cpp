#include "tools/cli/output.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <boost/json/serialize.hpp>
#include <csignal>
#include <iostream>

#include "stream/base/errors.h"
#include "stream/base/names.h"

namespace runnel::tools {
namespace {

std::atomic<bool> interrupt_seen;
std::atomic<std::time_t> first_interrupt;
std::atomic<std::uint64_t> bytes_out;

std::size_t width_of(std::string_view text) {
  std::size_t width = 0;
  for (; !text.empty(); ++width) take_code_point(text);
  return width;
}

}  // namespace

void print(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(STDOUT_FILENO, bytes.data(), bytes.size());
    if (written < 0 && (errno == EPIPE || errno == ECONNRESET)) throw OutputClosed{};
    if (pollfd room{STDOUT_FILENO, POLLOUT, 0}; written < 0 && errno == EAGAIN) {
      ::poll(&room, 1, 1000);  // The time-out is for a signal that came just before.
    } else if (written < 0 && errno != EINTR) {
      throw make_error(ErrorCode::io_error, "cannot write to standard output: {}",
                       errno_text(errno));
    }
    bytes_out += std::max<ssize_t>(written, 0);
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
    if (!bytes.empty() && interrupted())
      throw Error{ErrorCode::closed, "interrupted while writing"};
  }
}

void print_json(const boost::json::value& value) { print(boost::json::serialize(value) + '\n'); }

std::uint64_t printed_bytes() { return bytes_out; }

bool output_closed() {
  pollfd output{STDOUT_FILENO, 0, 0};
  return ::poll(&output, 1, 0) > 0;
}

void Table::print_rows(const std::vector<Row>& rows) {
  for (const auto& row : rows) {
    widths_.resize(std::max(widths_.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths_[column] = std::max(widths_[column], width_of(row[column]));
    }
  }
  std::string text;
  for (const auto& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      text += row[column];
      if (column + 1 < row.size()) text.append(widths_[column] - width_of(row[column]) + 2, ' ');
    }
    text += '\n';
  }
  print(text);
}

void say(std::string_view message) {
  // On a terminal it may land on a line of progress.
  const std::string_view clear = ::isatty(STDERR_FILENO) != 0 ? "\r\x1b[K" : "";
  std::cerr << fmt::format("{}{}: {}\n", clear, program_invocation_short_name, message);
}

void confirm(std::string_view question) {
  if (::isatty(STDIN_FILENO) == 0) return;
  std::cerr << question << " [y/N] ";
  std::string answer;
  std::getline(std::cin, answer);
  if (answer != "y" && answer != "Y" && answer != "yes")
    throw Error{ErrorCode::closed, "nothing was changed"};
}

void catch_interrupts() {
  struct sigaction action{};
  action.sa_handler = [](int signal) {
    timespec now{};
    ::clock_gettime(CLOCK_MONOTONIC, &now);
    // timeout(1) and others send two at once, which do not mean impatience.
    if (interrupt_seen && now.tv_sec > first_interrupt + 1) ::_exit(128 + signal);
    if (!interrupt_seen.exchange(true)) first_interrupt = now.tv_sec;
  };
  for (const int signal : {SIGINT, SIGTERM}) ::sigaction(signal, &action, nullptr);
}

bool interrupted() { return interrupt_seen; }

}  // namespace runnel::tools
