#pragma once

#include <fstream>

#include "tests/sim/machine.h"

namespace runnel::sim {

/// Copies a directory of the real disk onto the simulated one.
inline void install(Machine& machine, const std::filesystem::path& golden,
                    const std::filesystem::path& root = "/data") {
  Process installer{machine};
  for (const auto& entry : std::filesystem::recursive_directory_iterator{golden}) {
    const std::filesystem::path path = root / entry.path().lexically_relative(golden);
    if (entry.is_directory()) {
      installer.disk().make_directory(path);
    } else if (!machine.storage.find(path)) {
      std::ifstream in{entry.path(), std::ios::binary};
      const auto file = installer.disk().create(path);
      machine.storage.write(*installer.life, *machine.storage.find(path), 0,
                            std::string{std::istreambuf_iterator<char>{in}, {}});
      file->sync_now();
    }
    installer.disk().sync_directory(path.parent_path());
  }
}

inline void install_golden(Machine& machine, const std::string& name) {
  install(machine, std::filesystem::path{GOLDEN_DIRECTORY} / name);
}

}  // namespace runnel::sim
