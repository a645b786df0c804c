#include "bench/host.h"

#include <mntent.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <memory>
#include <thread>

namespace runnel::bench {
namespace {

std::string processor_name() {
  std::ifstream lines{"/proc/cpuinfo"};
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("model name")) return line.substr(line.find(": ") + 2);
  }
  return "unknown";
}

std::string file_system_of(const std::filesystem::path& directory) {
  const std::unique_ptr<FILE, int (*)(FILE*)> mounts{::setmntent("/proc/self/mounts", "r"),
                                                     ::endmntent};
  std::string type = "unknown";
  std::size_t longest = 0;
  std::array<char, 8192> text{};
  for (mntent mount{};
       mounts && ::getmntent_r(mounts.get(), &mount, text.data(), text.size()) != nullptr;) {
    const std::string_view point = mount.mnt_dir;
    if (point.size() < longest || *directory.lexically_relative(point).begin() == "..") continue;
    longest = point.size();
    type = mount.mnt_type;
  }
  return type;
}

}  // namespace

Host describe_host(const std::filesystem::path& directory) {
  utsname system{};
  ::uname(&system);
  return {processor_name(), std::thread::hardware_concurrency(),
          static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE)),
          std::string{system.sysname} + ' ' + system.release,
          file_system_of(std::filesystem::canonical(directory))};
}

}  // namespace runnel::bench
