#pragma once

#include <fcntl.h>
#include <sys/ioctl.h>

#include "tests/support/small_disk.h"

namespace runnel::test {

/// The small disk is ext4 on a loop file, where only a sync makes bytes last. It needs root.
class LoopDiskTest : public SmallDiskTest {
 protected:
  Finished mount_disk() override {
    Finished result = run({"mkfs.ext4", "-q", "-b", "4096", "-m", "0", image(), "96m"});
    if (result.status == 0) result = mount_image();
    if (result.status == 0) std::filesystem::remove(data() / "lost+found");
    return result;
  }

  /// Drops all that has not been synced. Whatever used the disk must have ended.
  void lose_power() {
    // EXT4_IOC_SHUTDOWN and EXT4_GOING_FLAGS_NOLOGFLUSH, which older kernel headers lack.
    constexpr unsigned long shut_down = _IOR('X', 125, std::uint32_t);
    std::uint32_t flush_nothing = 2;
    ASSERT_EQ(::ioctl(Descriptor{::open(data().c_str(), O_RDONLY | O_CLOEXEC)}.get(), shut_down,
                      &flush_nothing),
              0);
    // A dead process's ring lets go of its files a moment later.
    ASSERT_TRUE(eventually([&] { return ::umount(data().c_str()) == 0; }));
    const Finished mounted = mount_image();
    ASSERT_EQ(mounted.status, 0) << mounted.err;
  }

 private:
  [[nodiscard]] std::filesystem::path image() const { return scratch() / "disk"; }
  // The journal is not committed on a timer, which could stand in for a missing sync.
  Finished mount_image() {
    return run({"mount", "-t", "ext4", "-o", "loop,commit=600", image(), data()});
  }
};

}  // namespace runnel::test
