#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace runnel::test {

/// From now on that system call does nothing in this thread and its children, and gives
/// `errno_value`, or success if that is 0. It stands in for a file system that behaves so.
inline bool answer_system_call(std::uint32_t number, std::uint32_t errno_value) {
  std::array<sock_filter, 4> steps{{{BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
                                    {BPF_JMP | BPF_JEQ, 0, 1, number},
                                    {BPF_RET, 0, 0, SECCOMP_RET_ERRNO | errno_value},
                                    {BPF_RET, 0, 0, SECCOMP_RET_ALLOW}}};
  const sock_fprog filter{steps.size(), steps.data()};
  return ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

}  // namespace runnel::test
