#pragma once

#include <sys/types.h>

#include <string>

#include "stream/base/temporary_directory.h"

namespace runnel::bench {

/// broker-server on a directory of its own, and what it costs.
class Server {
 public:
  explicit Server(std::string program) : program_{std::move(program)} { start(); }
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server() { kill(); }

  [[nodiscard]] const std::string& address() const { return address_; }
  [[nodiscard]] const std::string& udp_address() const { return udp_address_; }
  [[nodiscard]] const std::string& http_address() const { return http_address_; }
  [[nodiscard]] std::string token() const;
  [[nodiscard]] const std::filesystem::path& directory() const { return directory_.path(); }

  /// After kill -9, until it listens.
  double restart_ms();
  /// Over all of its starts.
  std::uint64_t peak_mib();
  [[nodiscard]] std::uint64_t threads() const { return status_field("Threads:"); }
  [[nodiscard]] std::int64_t open_files() const;

  /// In percent of a core.
  struct Load {
    double broker;
    double this_process;
  };
  /// Over the next 10 seconds.
  [[nodiscard]] Load idle_load() const;

 private:
  void start();
  void kill();
  [[nodiscard]] std::uint64_t status_field(std::string_view name) const;

  std::string program_;
  TemporaryDirectory directory_{".", "runnel-growth"};
  std::string address_ = "127.0.0.1:0";
  std::string udp_address_;
  std::string http_address_;
  pid_t pid_ = 0;
  std::uint64_t peak_mib_ = 0;
};

}  // namespace runnel::bench
