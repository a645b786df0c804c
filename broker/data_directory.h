#pragma once

#include <filesystem>
#include <string>

#include "stream/descriptor.h"

namespace runnel::broker {

/// The data directory, made private and locked against other brokers for as long as this lives.
class DataDirectory {
 public:
  DataDirectory(const std::filesystem::path& path, bool share_with_group);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] const std::string& token() const { return token_; }
  [[nodiscard]] const std::string& run_id() const { return run_id_; }

 private:
  void refuse_foreign_directory() const;
  void lock();
  void set_access() const;
  void write_secret(std::string_view name, std::string_view secret) const;

  std::filesystem::path path_;
  bool shared_;
  Descriptor lock_;
  std::string token_;
  std::string run_id_;
};

/// Identifies this start of the machine.
std::string read_boot_id();

}  // namespace runnel::broker
