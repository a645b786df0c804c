#include "tools/cli/output_backlog.h"

#include <linux/sockios.h>
#include <runnel/units.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "tools/cli/output.h"

namespace runnel::tools {

OutputBacklog::OutputBacklog() {
  struct stat status{};
  ::fstat(STDOUT_FILENO, &status);
  if (S_ISFIFO(status.st_mode)) kind_ = Kind::pipe;
  if (S_ISSOCK(status.st_mode)) kind_ = Kind::socket;
}

void OutputBacklog::add(const Records& records, const std::vector<std::size_t>& line_ends) {
  if (kind_ == Kind::direct) return;
  advance();
  const std::uint64_t start = printed_bytes();
  auto line_end = line_ends.begin();
  for (const Batch& batch : records.batches()) {
    std::vector<std::uint64_t> ends(batch.size());
    for (std::uint64_t& end : ends) end = start + *line_end++;
    waiting_.push_back({batch.partition, batch.first_offset, std::move(ends)});
  }
}

// Bytes of other writers and a socket's overhead count as unread, which errs on the safe side.
std::uint64_t OutputBacklog::taken_bytes() const {
  int unread = 0;
  if (::ioctl(STDOUT_FILENO, kind_ == Kind::pipe ? FIONREAD : SIOCOUTQ, &unread) != 0) return 0;
  // Unlike a pipe, a socket throws away what its reader has left.
  if (kind_ == Kind::socket && output_closed()) return 0;
  return printed_bytes() - std::min<std::uint64_t>(unread, printed_bytes());
}

void OutputBacklog::advance() {
  if (waiting_.empty()) return;
  const std::uint64_t bytes = taken_bytes();
  for (; !waiting_.empty(); waiting_.pop_front()) {
    const Lines& lines = waiting_.front();
    const auto count = std::ranges::upper_bound(lines.ends, bytes) - lines.ends.begin();
    if (count > 0)
      taken_[{lines.partition->topic, lines.partition->index}] = lines.first_offset + count - 1;
    if (count < std::ssize(lines.ends)) return;
  }
}

// Linux has no event for a pipe that has become empty, so this looks, less and less often.
bool OutputBacklog::drain() {
  for (std::chrono::microseconds pause = 50us;;
       pause = std::min<std::chrono::microseconds>(pause * 5 / 4, 50ms)) {
    const bool closed = output_closed();
    advance();
    if (waiting_.empty()) break;
    if (interrupted() && !give_up_at_) give_up_at_ = Clock::now() + 500ms;
    if (closed || (give_up_at_ && Clock::now() >= *give_up_at_)) return false;
    std::this_thread::sleep_for(pause);
  }
  taken_.clear();
  return true;
}

OutputBacklog::Taken OutputBacklog::collect_taken() {
  advance();
  return std::exchange(taken_, {});
}

}  // namespace runnel::tools
