#include "bench/growth/server.h"

#include <runnel/units.h>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "bench/growth/loads.h"
#include "stream/base/descriptor.h"

namespace runnel::bench {
namespace {

double cpu_ms(pid_t pid) {
  clockid_t clock = 0;
  timespec time{};
  ::clock_getcpuclockid(pid, &clock);
  ::clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) * 1e3 + static_cast<double>(time.tv_nsec) / 1e6;
}

}  // namespace

std::string Server::token() const {
  std::string token;
  std::ifstream{directory_.path() / "token"} >> token;
  return token;
}

double Server::restart_ms() {
  return median_of(5, [this](std::size_t) {
    kill();
    return milliseconds_of([this] { start(); });
  });
}

std::uint64_t Server::peak_mib() {
  return peak_mib_ = std::max(peak_mib_, status_field("VmHWM:") / 1024);
}

std::int64_t Server::open_files() const {
  return std::distance(std::filesystem::directory_iterator{fmt::format("/proc/{}/fd", pid_)}, {});
}

Server::Load Server::idle_load() const {
  const Load before{cpu_ms(pid_), cpu_ms(::getpid())};
  std::this_thread::sleep_for(10s);
  return {(cpu_ms(pid_) - before.broker) / 100, (cpu_ms(::getpid()) - before.this_process) / 100};
}

std::uint64_t Server::status_field(std::string_view name) const {
  std::ifstream status{fmt::format("/proc/{}/status", pid_)};
  for (std::string word; status >> word && word != name;) {
  }
  std::uint64_t value = 0;
  status >> value;
  return value;
}

void Server::start() {
  std::array<int, 2> ends{};
  if (::pipe(ends.data()) != 0) throw file_error("make a pipe for", program_, errno);
  const Descriptor output{ends[0]};
  {
    const Descriptor input{ends[1]};
    std::array<std::string, 9> words{program_,      "--data", directory_.path(),
                                     "--listen",    address_, "--udp",
                                     "127.0.0.1:0", "--http", "127.0.0.1:0"};
    std::array<char*, 10> arguments{};
    std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input.get(), STDOUT_FILENO);
    const int error =
        ::posix_spawn(&pid_, program_.c_str(), &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) throw file_error("run", program_, error);
  }
  std::ifstream printed{fmt::format("/proc/self/fd/{}", output.get())};
  for (std::string line; !line.starts_with("console");) {
    if (!std::getline(printed, line))
      throw Error{ErrorCode::broker_unavailable, "the broker did not start"};
    const std::string last_word = line.substr(line.rfind(' ') + 1);
    if (line.starts_with("listening")) address_ = last_word;
    if (line.starts_with("UDP")) udp_address_ = last_word;
    if (line.starts_with("HTTP")) http_address_ = last_word;
  }
}

void Server::kill() {
  peak_mib();
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

}  // namespace runnel::bench
