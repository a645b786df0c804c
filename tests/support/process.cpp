#include "tests/support/process.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <sstream>
#include <thread>

namespace runnel::test {
namespace {

std::string contents(const Descriptor& fd) {
  return read_file("/proc/self/fd/" + std::to_string(fd.get()));
}

}  // namespace

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds{2});
  }
  return true;
}

std::string read_file(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream{path, std::ios::binary}.rdbuf();
  return std::move(text).str();
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  std::ofstream{path, std::ios::binary} << bytes;
}

std::vector<std::string> split_lines(std::string_view text) {
  std::vector<std::string> lines;
  for (std::size_t end = text.find('\n'); end != std::string_view::npos; end = text.find('\n')) {
    lines.emplace_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  return lines;
}

std::string program(const std::string& name) { return PROGRAM_DIRECTORY "/" + name; }

std::filesystem::path golden_directory() { return GOLDEN_DIRECTORY; }

Process::Process(const std::vector<std::string>& command, const std::function<void()>& prepare)
    : out_{::memfd_create("out", MFD_CLOEXEC)}, err_{::memfd_create("err", MFD_CLOEXEC)} {
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw std::runtime_error{"cannot make a pipe"};
  const Descriptor child_end{ends[0]};
  in_ = Descriptor{ends[1]};
  std::vector<char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(),
                         [](const std::string& word) { return const_cast<char*>(word.c_str()); });

  pid_ = ::fork();
  if (pid_ < 0) throw std::runtime_error{"cannot fork"};
  if (pid_ > 0) return;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::ignore = std::signal(SIGPIPE, SIG_DFL);
  ::dup2(child_end.get(), STDIN_FILENO);
  ::dup2(out_.get(), STDOUT_FILENO);
  ::dup2(err_.get(), STDERR_FILENO);
  if (prepare) prepare();
  ::execvp(arguments[0], arguments.data());
  ::_exit(127);
}

Process::~Process() {
  // Sanitizers report on a child's standard error, which no test might otherwise look at.
  const std::string errors = kill().err;
  EXPECT_TRUE(errors.find("Sanitizer") == std::string::npos &&
              errors.find("runtime error:") == std::string::npos)
      << errors;
}

bool Process::feed(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(in_.get(), bytes.data(), bytes.size());
    if (written < 0) return false;
    bytes.remove_prefix(written);
  }
  return true;
}

void Process::signal(int number) const {
  if (!status_) ::kill(pid_, number);
}

void Process::stop() const {
  signal(SIGSTOP);
  siginfo_t change{};
  if (!status_) ::waitid(P_PID, pid_, &change, WSTOPPED | WEXITED | WNOWAIT);
}

void Process::resume() const {
  siginfo_t change{};
  if (!status_) ::waitid(P_PID, pid_, &change, WSTOPPED | WNOHANG | WNOWAIT);
  // LeakSanitizer stops a process that ends. SIGCONT can cancel that, and both then wait for ever.
  if (change.si_pid != 0) signal(SIGCONT);
}

bool Process::running() {
  int status = 0;
  if (!status_ && ::waitpid(pid_, &status, WNOHANG) == pid_) {
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  }
  return !status_;
}

Finished Process::finish() {
  in_ = {};
  EXPECT_TRUE(eventually([this] { return !running(); })) << "the process does not end: " << err();
  return {status_.value_or(-1), out(), err()};
}

Finished Process::kill() {
  signal(SIGKILL);
  return finish();
}

std::string Process::out() const { return contents(out_); }
std::string Process::err() const { return contents(err_); }

Finished run(const std::vector<std::string>& command, std::string_view input,
             const std::function<void()>& prepare) {
  Process process{command, prepare};
  process.feed(input);
  return process.finish();
}

void drop_file_privileges() {
  ::prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE);
  ::prctl(PR_CAPBSET_DROP, CAP_DAC_READ_SEARCH);
}

}  // namespace runnel::test
