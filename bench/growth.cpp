// Measures how the broker's memory, start-up and idle cost grow with connections, topics,
// history and UDP traffic.
#include <netinet/in.h>
#include <runnel/admin.h>
#include <runnel/consumer.h>
#include <runnel/producer.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <iostream>
#include <thread>

#include "stream/address.h"
#include "stream/descriptor.h"
#include "stream/temporary_directory.h"

namespace runnel::bench {
namespace {

using Clock = std::chrono::steady_clock;

double milliseconds_of(const std::function<void()>& work) {
  const Clock::time_point start = Clock::now();
  work();
  return std::chrono::duration<double, std::milli>{Clock::now() - start}.count();
}

double median_of(std::size_t runs, const std::function<double(std::size_t)>& measure) {
  std::vector<double> results(runs);
  for (std::size_t run = 0; run < runs; ++run) results[run] = measure(run);
  std::ranges::sort(results);
  return results[runs / 2];
}

/// broker-server on a directory of its own.
class Server {
 public:
  explicit Server(std::string program) : program_{std::move(program)} { start(); }
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server() { kill(); }

  [[nodiscard]] const std::string& address() const { return address_; }
  [[nodiscard]] const std::string& udp_address() const { return udp_address_; }
  [[nodiscard]] pid_t pid() const { return pid_; }

  /// After kill -9, until it listens.
  double restart_ms() {
    return median_of(5, [this](std::size_t) {
      kill();
      return milliseconds_of([this] { start(); });
    });
  }

  /// Over all of its starts.
  std::uint64_t peak_mib() {
    std::ifstream status{fmt::format("/proc/{}/status", pid_)};
    std::uint64_t kib = 0;
    for (std::string word; status >> word && word != "VmHWM:";) {
    }
    status >> kib;
    return peak_mib_ = std::max(peak_mib_, kib / 1024);
  }

 private:
  void start() {
    std::array<int, 2> ends{};
    if (::pipe(ends.data()) != 0) throw file_error("make a pipe for", program_, errno);
    const Descriptor output{ends[0]};
    {
      const Descriptor input{ends[1]};
      std::array<std::string, 7> words{program_, "--data", directory_.path(), "--listen",
                                       address_, "--udp",  "127.0.0.1:0"};
      std::array<char*, 8> arguments{};
      std::ranges::transform(words, arguments.begin(),
                             [](std::string& word) { return word.data(); });
      posix_spawn_file_actions_t actions;
      posix_spawn_file_actions_init(&actions);
      posix_spawn_file_actions_adddup2(&actions, input.get(), STDOUT_FILENO);
      const int error =
          ::posix_spawn(&pid_, program_.c_str(), &actions, nullptr, arguments.data(), environ);
      posix_spawn_file_actions_destroy(&actions);
      if (error != 0) throw file_error("run", program_, error);
    }
    std::string word;
    if (!(std::ifstream{fmt::format("/proc/self/fd/{}", output.get())} >> word >> word >>
          address_ >> word >> word >> udp_address_)) {
      throw Error{ErrorCode::broker_unavailable, "the broker did not start"};
    }
  }

  void kill() {
    peak_mib();
    ::kill(pid_, SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }

  std::string program_;
  TemporaryDirectory directory_{".", "runnel-growth"};
  std::string address_ = "127.0.0.1:0";
  std::string udp_address_;
  pid_t pid_ = 0;
  std::uint64_t peak_mib_ = 0;
};

double cpu_ms(pid_t pid) {
  clockid_t clock = 0;
  timespec time{};
  ::clock_getcpuclockid(pid, &clock);
  ::clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) * 1e3 + static_cast<double>(time.tv_nsec) / 1e6;
}

void report(std::string_view load, Server& server) {
  const double broker = cpu_ms(server.pid());
  const double clients = cpu_ms(::getpid());
  std::this_thread::sleep_for(10s);
  const std::string idle =
      fmt::format("idle, the broker takes {:.2f}% of a core and all clients {:.2f}%",
                  (cpu_ms(server.pid()) - broker) / 100, (cpu_ms(::getpid()) - clients) / 100);
  const double restart = server.restart_ms();
  std::cout << fmt::format("{}: {} MiB, restart in {:.0f} ms; {}\n", load, server.peak_mib(),
                           restart, idle)
            << std::flush;
}

void measure_connections(Server& server) {
  Producer{server.address()}.publish("t", {}, "x");
  std::vector<StreamReader> readers;
  while (readers.size() < 1000) {
    readers.push_back(Consumer{server.address()}.open_topic(
        "t", {.group = std::to_string(readers.size() % 100), .until = Until::never}));
  }
  report("1,000 readers in 100 groups", server);
}

void measure_topics(Server& server) {
  for (int first = 0; first < 10'000; first += 100) {
    Producer producer{server.address()};
    for (int topic = first; topic < first + 100; ++topic)
      producer.publish(fmt::format("topic/{}", topic), {}, "x");
  }
  report("10,000 topics with a record each", server);
}

void measure_history(Server& server) {
  StreamWriter writer = Producer{server.address()}.create_topic("t", {.flush_bytes = 1});
  std::uint64_t written = 0;
  for (const std::uint64_t commits : {100'000, 1'000'000}) {
    for (; written < commits; ++written) writer.write_record("x");
    writer.commit();
    const double commit = median_of(301, [&](std::size_t) {
      ++written;
      return milliseconds_of([&] { writer.write_tracked({}).get(); });
    });
    StreamReader reader = Consumer{server.address()}.open_topic(
        "t", {.until = Until::never, .read_ahead_bytes = 1_KiB});
    const double seek = median_of(301, [&](std::size_t run) {
      return milliseconds_of([&] {
        reader.seek("t", From::offset(run * 7919 * 7919 % (commits - 1000)));
        reader.read_record();
      });
    });
    report(
        fmt::format("{} one-record commits (a commit takes {:.2f} ms, a seek and read {:.2f} ms)",
                    commits, commit, seek),
        server);
  }
}

void measure_udp_burst(Server& server) {
  constexpr std::uint64_t datagrams = 500'000;
  constexpr std::uint64_t topics = 1000;
  const Descriptor out{::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  const sockaddr_in target{
      AF_INET, htons(Address::parse(server.udp_address()).port), {htonl(INADDR_LOOPBACK)}};
  const double sending = milliseconds_of([&] {
    const Clock::time_point start = Clock::now();
    for (std::uint64_t number = 0; number < datagrams; ++number) {
      if (number % 50 == 0) std::this_thread::sleep_until(start + number * 20us);
      const std::string text = fmt::format("s/{} {:<100}", number % topics, number / topics);
      ::sendto(out.get(), text.data(), text.size(), 0, reinterpret_cast<const sockaddr*>(&target),
               sizeof target);
    }
  });
  const auto files = std::distance(
      std::filesystem::directory_iterator{fmt::format("/proc/{}/fd", server.pid())}, {});
  std::uint64_t sound = 0;
  StreamReader reader = Consumer{server.address()}.open_topic("s/+");
  for (Records records; !(records = reader.poll(3s)).empty();) {
    for (const RecordView& record : records)
      sound += record.value == fmt::format("{:<100}", record.offset) ? 1 : 0;
  }
  reader.close();
  report(fmt::format("{} datagrams over {} topics in {:.0f} ms ({} stored in order, {} open files)",
                     datagrams, topics, sending, sound, files),
         server);
}

}  // namespace
}  // namespace runnel::bench

int main(int argc, char** argv) try {
  using namespace runnel::bench;
  if (argc < 2)
    throw std::runtime_error{"usage: runnel-growth BROKER_SERVER [connections|topics|history|udp]"};
  if (rlimit files{}; ::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
  }
  for (const auto& [name, measure] : {std::pair{"connections", &measure_connections},
                                      {"topics", &measure_topics},
                                      {"history", &measure_history},
                                      {"udp", &measure_udp_burst}}) {
    if (argc > 2 && std::string_view{argv[2]} != name) continue;
    Server server{argv[1]};
    measure(server);
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
