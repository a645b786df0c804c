#pragma once

#include <sched.h>
#include <sys/mount.h>

#include <fstream>

#include "tests/support/skip.h"
#include "tests/support/stream_fixture.h"

namespace runnel::test {

/// A broker on a real file system of its own that is small enough to fill. Only this process and
/// its children see the mount.
class SmallDiskTest : public StreamTest {
 protected:
  void SetUp() override {
    create_directory(data());
    const std::string user = fmt::format("0 {} 1", ::geteuid());
    const std::string group = fmt::format("0 {} 1", ::getegid());
    if (::unshare(CLONE_NEWNS) != 0) {
      if (::unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0)
        return skip_outside_ci("this machine allows no mount namespace");
      write_file("/proc/self/setgroups", "deny");
      write_file("/proc/self/uid_map", user);
      write_file("/proc/self/gid_map", group);
    }
    if (::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0)
      return skip_outside_ci("this machine allows no mount");
    if (const Finished mounted = mount_disk(); mounted.status != 0)
      return skip_outside_ci("cannot mount a small disk: " + mounted.err);
    start_broker();
  }

  virtual Finished mount_disk() {
    return run({"mount", "-t", "tmpfs", "-o", "size=96m", "tmpfs", data()});
  }

  void TearDown() override {
    broker.reset();
    ::umount2(data().c_str(), MNT_DETACH);
  }

  void fill_disk() const {
    const std::string block(4_KiB, 'x');
    for (std::ofstream filler{data() / "filler", std::ios::app}; filler << block << std::flush;) {
    }
  }
  void free_disk() const { std::filesystem::remove(data() / "filler"); }
};

}  // namespace runnel::test
