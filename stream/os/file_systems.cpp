#include "stream/os/file_systems.h"

#include <sys/vfs.h>

#include <array>
#include <cstdint>

namespace runnel {

std::optional<std::string_view> network_file_system(const std::filesystem::path& path) {
  // The kernel does not say what is behind FUSE, so all of it counts.
  constexpr std::array<std::pair<std::uint32_t, std::string_view>, 14> kinds{
      {{0x65735546, "FUSE"},
       {0x6969, "NFS"},
       {0x517b, "SMB"},
       {0xff534d42, "SMB"},
       {0xfe534d42, "SMB"},
       {0x00c36400, "CephFS"},
       {0x01021997, "9P"},
       {0x5346414f, "AFS"},
       {0x6b414653, "AFS"},
       {0x0bd00bd0, "Lustre"},
       {0x47504653, "GPFS"},
       {0x01161970, "GFS2"},
       {0x7461636f, "OCFS2"},
       {0x19830326, "BeeGFS"}}};
  struct statfs facts{};
  if (::statfs(path.c_str(), &facts) != 0) return std::nullopt;
  for (const auto& [magic, name] : kinds) {
    if (static_cast<std::uint32_t>(facts.f_type) == magic) return name;
  }
  return std::nullopt;
}

}  // namespace runnel
