#include "bench/child.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "stream/base/errors.h"

namespace runnel::bench {
namespace {

double seconds(const timeval& time) {
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
}

}  // namespace

Child::Child(std::string role, const std::function<void()>& work)
    : role_{std::move(role)}, pid_{::fork()} {
  if (pid_ < 0)
    throw make_error(ErrorCode::io_error, "cannot start the {}: {}", role_, errno_text(errno));
  if (pid_ > 0) return;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    work();
    ::_exit(EXIT_SUCCESS);
  } catch (const std::exception& error) {
    std::string_view{error.what()}.copy(failure_->data(), failure_->size() - 1);
    ::_exit(EXIT_FAILURE);
  }
}

Child::~Child() {
  if (pid_ == 0) return;
  signal(SIGKILL);
  while (::waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

void Child::signal(int number) const {
  if (pid_ != 0) ::kill(pid_, number);
}

bool Child::finished() {
  if (pid_ == 0) return true;
  int status = 0;
  rusage usage{};
  if (::wait4(pid_, &status, WNOHANG, &usage) <= 0) return false;
  pid_ = 0;
  usage_ = {seconds(usage.ru_utime) + seconds(usage.ru_stime),
            static_cast<std::uint64_t>(usage.ru_maxrss) * 1024,
            static_cast<std::uint64_t>(usage.ru_inblock) * 512};
  if (WIFSIGNALED(status))
    throw make_error(ErrorCode::internal, "the {} died of signal {}", role_, WTERMSIG(status));
  if (status != 0)
    throw make_error(ErrorCode::internal, "the {} failed: {}", role_, failure_->data());
  return true;
}

}  // namespace runnel::bench
