#pragma once

#include <sys/mman.h>
#include <sys/types.h>

#include <array>
#include <cstdint>
#include <functional>
#include <new>
#include <string>

namespace runnel::bench {

/// A T that this process shares with the children that it forks afterwards.
template <class T>
class Shared {
 public:
  Shared() {
    void* const memory =
        ::mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc{};
    value_ = new (memory) T{};
  }
  Shared(const Shared&) = delete;
  Shared& operator=(const Shared&) = delete;
  ~Shared() { ::munmap(value_, sizeof(T)); }

  T* operator->() const { return value_; }
  T& operator*() const { return *value_; }

 private:
  T* value_;
};

struct Usage {
  double cpu_seconds = 0;
  std::uint64_t peak_memory_bytes = 0;
  std::uint64_t disk_read_bytes = 0;
};

/// Runs a function in a forked process, which dies with this object or this process. The caller
/// must have no other threads.
class Child {
 public:
  Child(std::string role, const std::function<void()>& work);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  /// Does not wait. Throws if the child has failed.
  bool finished();
  void signal(int number) const;
  /// Valid once it has finished.
  [[nodiscard]] Usage usage() const { return usage_; }

 private:
  std::string role_;
  Shared<std::array<char, 1024>> failure_;
  pid_t pid_;
  Usage usage_;
};

}  // namespace runnel::bench
