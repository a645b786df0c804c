#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "stream/base/descriptor.h"

namespace runnel::test {

/// How long a test waits for what must happen. It is only ever reached by a failure.
inline constexpr std::chrono::seconds patience{60};

/// Waits until `condition` holds. Returns false if patience runs out.
[[nodiscard]] bool eventually(const std::function<bool()>& condition);

std::string read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, std::string_view bytes);
std::vector<std::string> split_lines(std::string_view text);
/// The path of one of the programs that were built.
std::string program(const std::string& name);
/// Where the stores are that released versions wrote.
std::filesystem::path golden_directory();

struct Finished {
  /// The exit status, or minus the signal.
  int status = 0;
  std::string out;
  std::string err;
};

/// A child process with a pipe for its input, and its output kept in memory files.
class Process {
 public:
  /// `prepare` runs in the child before exec, so it may only make system calls.
  explicit Process(const std::vector<std::string>& command,
                   const std::function<void()>& prepare = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  /// Returns false if the process no longer reads.
  bool feed(std::string_view bytes);
  void signal(int number) const;
  /// Sends SIGSTOP, and waits until it has taken effect or the process has ended.
  void stop() const;
  /// Sends SIGCONT, if the process is stopped.
  void resume() const;
  /// Closes its input and waits for it.
  Finished finish();
  Finished kill();
  [[nodiscard]] bool running();

  [[nodiscard]] std::string out() const;
  [[nodiscard]] std::string err() const;
  [[nodiscard]] pid_t pid() const { return pid_; }

 private:
  Descriptor in_;
  Descriptor out_;
  Descriptor err_;
  pid_t pid_ = 0;
  std::optional<int> status_;
};

Finished run(const std::vector<std::string>& command, std::string_view input = "",
             const std::function<void()>& prepare = {});

/// For `prepare`: makes file permissions apply, even to root.
void drop_file_privileges();

}  // namespace runnel::test
