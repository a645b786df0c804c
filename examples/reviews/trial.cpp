#include "trial.h"

#include <runnel/admin.h>
#include <runnel/broker_server.h>
#include <runnel/pubsub/local_brokers.h>
#include <runnel/pubsub/remote.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <future>
#include <iostream>
#include <list>
#include <optional>

#include "review_file.h"
#include "review_writer.h"

namespace {

using namespace runnel::pubsub;

std::unique_ptr<Broker<Review>> make_broker(const std::string& kind) {
  if (kind == "sync") return std::make_unique<SynchronousOrderedDispatchBroker<Review>>();
  if (kind == "ordered") return std::make_unique<AsyncOrderedDispatchBroker<Review>>();
  return std::make_unique<AsyncUnorderedDispatchBroker<Review>>();
}

/// This program again, as one subscriber.
class OtherProcess {
 public:
  OtherProcess(const Trial& trial, const std::string& side, const std::string& address) {
    std::vector<std::string> words{
        "reviews", "--out", trial.out, "--cutoff", std::to_string(trial.cutoff),
        "--serve", side,    address};
    std::vector<char*> arguments(words.size() + 1);
    std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
    const int error =
        ::posix_spawn(&pid_, "/proc/self/exe", nullptr, nullptr, arguments.data(), environ);
    if (error != 0)
      throw std::system_error{error, std::generic_category(), "cannot start a process"};
  }
  OtherProcess(const OtherProcess&) = delete;
  OtherProcess& operator=(const OtherProcess&) = delete;
  /// It has acked the shutdown by now, or never will.
  ~OtherProcess() {
    ::kill(pid_, SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }

 private:
  pid_t pid_ = 0;
};

TrialResult publish_files(const Trial& trial, Broker<Review>& broker, bool report_bad_lines) {
  const auto start = std::chrono::steady_clock::now();
  std::atomic<std::uint64_t> reviews = 0;
  std::atomic<std::uint64_t> bad_lines = 0;
  const auto on_review = [&](Review review) {
    broker.publish(std::move(review));
    ++reviews;
  };
  const auto on_bad_line = [&](const std::string& message) {
    if (report_bad_lines) std::cerr << message + '\n';
    ++bad_lines;
  };
  std::list<std::future<void>> publishers;
  for (const std::string& file : trial.files)
    publishers.push_back(
        std::async(std::launch::async, read_reviews, file, on_review, on_bad_line));
  for (auto& publisher : publishers) publisher.get();
  broker.shutdown();
  return {reviews, bad_lines,
          std::chrono::duration<double>{std::chrono::steady_clock::now() - start}.count()};
}

}  // namespace

TrialResult run_trial(const Trial& trial, bool report_bad_lines) {
  std::filesystem::remove_all(trial.scratch);
  std::optional<runnel::BrokerServer> server;
  if (trial.remote != "none")
    server.emplace(runnel::BrokerOptions{.data_directory = trial.scratch, .listen = "127.0.0.1:0"});
  std::list<OtherProcess> others;
  const std::unique_ptr<Broker<Review>> broker = make_broker(trial.broker);
  for (const std::string side : {"old", "new"}) {
    if (trial.remote == side || trial.remote == "both") {
      // What would stop the other process shows here at once, not as a time-out.
      ReviewWriter{trial.out, side, trial.cutoff}.on_shutdown();
      runnel::Admin{server->address()}.create_topic(
          side, {.segment_bytes = 64 << 20, .retain_until_acked = true});
      broker->subscribe(std::make_shared<RemoteSubscriberProxy<Review>>(
          RemoteOptions{.broker = server->address(), .topic = side}));
      others.emplace_back(trial, side, server->address());
    } else {
      broker->subscribe(std::make_shared<ReviewWriter>(trial.out, side, trial.cutoff));
    }
  }
  return publish_files(trial, *broker, report_bad_lines);
}

void serve_side(const Trial& trial, const std::string& side, const std::string& address) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  RemoteBroker<Review> broker{{.broker = address, .topic = side}};
  broker.subscribe(std::make_shared<ReviewWriter>(trial.out, side, trial.cutoff));
  broker.await_shutdown();
}
