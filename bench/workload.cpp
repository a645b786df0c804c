#include "bench/workload.h"

#include <fcntl.h>
#include <runnel/format/batch.h>
#include <runnel/units.h>

#include <algorithm>
#include <csignal>
#include <list>
#include <thread>

#include "bench/roles.h"
#include "stream/base/descriptor.h"
#include "stream/base/temporary_directory.h"

namespace runnel::bench {
namespace {

void check_workload(const Workload& workload) {
  const auto require = [](std::string_view what, std::uint64_t value, std::uint64_t least,
                          std::uint64_t most) {
    if (value < least || value > most)
      throw make_error(ErrorCode::invalid_argument, "{} must be from {} to {}", what, least, most);
  };
  require("the number of records", workload.records, 1, INT64_MAX);
  require("the record size in bytes", workload.record_bytes, workload.lines.empty() ? 8 : 0,
          max_record_bytes - 8);
  require("the number of partitions", workload.partitions, 1, format::max_partitions);
  require("the number of writers", workload.writers, 1, max_processes);
  require("the number of readers", workload.readers, 1, max_processes);
  require("the number of threads", workload.threads, 1, 1024);
  require("the duration in seconds", workload.duration / 1s, 0, 86'400);
  if (workload.exclusive && workload.writers > 1)
    throw Error{ErrorCode::invalid_argument, "an exclusive writer is the only one"};
  if (!workload.lines.empty() && (workload.sources() > 1 || workload.partitions > 1))
    throw Error{ErrorCode::invalid_argument, "a payload file takes one writer and one partition"};
  if (workload.replay && workload.rate > 0)
    throw Error{ErrorCode::invalid_argument, "a replay has no rate"};
}

std::vector<std::filesystem::path> segments_in(const std::filesystem::path& directory) {
  std::vector<std::filesystem::path> paths;
  for (const auto& entry : std::filesystem::recursive_directory_iterator{directory}) {
    if (entry.path().extension() == ".seg") paths.push_back(entry.path());
  }
  return paths;
}

void drop_from_page_cache(const std::filesystem::path& path) {
  const Descriptor file{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!file || ::fdatasync(file.get()) != 0) throw file_error("sync", path, errno);
  ::posix_fadvise(file.get(), 0, 0, POSIX_FADV_DONTNEED);
}

bool all_finished(std::list<Child>& children) {
  // Asks every one, so that any failure is thrown.
  return std::ranges::count_if(children, &Child::finished) == std::ssize(children);
}

Usage total_usage(const std::list<Child>& children) {
  Usage total;
  for (const Child& child : children) {
    total.cpu_seconds += child.usage().cpu_seconds;
    total.disk_read_bytes += child.usage().disk_read_bytes;
    total.peak_memory_bytes = std::max(total.peak_memory_bytes, child.usage().peak_memory_bytes);
  }
  return total;
}

}  // namespace

Measurement measure(const Workload& workload,
                    const std::function<void(std::uint64_t)>& on_progress) {
  check_workload(workload);
  const TemporaryDirectory directory{workload.parent_directory, "runnel-bench"};
  const Shared<Board> board;
  Child broker{"broker", [&] { run_broker(directory.path(), workload, *board); }};
  std::list<Child> writers;
  std::list<Child> readers;
  const auto wait_until = [&](const std::function<bool()>& done) {
    while (!done()) {
      on_progress(board->readers[0].checked);
      std::ignore = std::tuple{broker.finished(), all_finished(writers), all_finished(readers)};
      std::this_thread::sleep_for(20ms);
    }
  };
  const auto start_all = [&](std::list<Child>& children, const char* name, std::uint32_t count,
                             const auto& role) {
    wait_until([&] { return board->ready == 1 + writers.size() + readers.size(); });
    for (std::uint32_t index = 0; index < count; ++index)
      children.emplace_back(name, [&] { role(workload, *board, index); });
    wait_until([&] { return board->ready == 1 + writers.size() + readers.size(); });
  };

  start_all(writers, "writer", workload.writers, run_writer);
  if (!workload.replay) start_all(readers, "reader", workload.readers, run_reader);
  board->start = Clock::now() + 20ms;
  wait_until([&] { return all_finished(writers); });
  if (workload.replay) {
    std::ranges::for_each(segments_in(directory.path()), drop_from_page_cache);
    start_all(readers, "reader", workload.readers, run_reader);
  }
  wait_until([&] { return all_finished(readers); });
  broker.signal(SIGUSR1);
  wait_until([&] { return broker.finished(); });

  const auto timings = std::span{board->readers}.first(workload.readers);
  const Clock::time_point start =
      workload.replay
          ? std::ranges::min_element(timings, {}, &Board::Reader::first_poll)->first_poll
          : board->start.load();
  const Clock::time_point end =
      std::ranges::max_element(timings, {}, &Board::Reader::last_read)->last_read;
  std::uint64_t stored_bytes = 0;
  for (const auto& path : segments_in(directory.path())) stored_bytes += file_size(path);
  return {board->written,      stored_bytes,   std::chrono::duration<double>{end - start}.count(),
          board->latency,      broker.usage(), total_usage(writers),
          total_usage(readers)};
}

}  // namespace runnel::bench
