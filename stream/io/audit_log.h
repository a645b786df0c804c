#pragma once

#include <runnel/log.h>

#include <map>

#include "stream/io/pace.h"

namespace runnel {

/// Logs who did what, or was refused, and from where. Each user has a share of the lines, so that a
/// flood by one hides nothing of the others. It must outlive its loop's last task.
class AuditLog {
 public:
  AuditLog(EventLoop& loop, LogLevel level) : loop_{loop}, level_{level} {}

  /// `user` is one that exists, or empty. `deed` follows its name and address.
  void add(const std::string& user, std::string_view address, std::string_view deed);

 private:
  struct Share {
    Pace pace;
    std::uint64_t omitted = 0;
  };
  void report_omitted();

  EventLoop& loop_;
  LogLevel level_;
  std::map<std::string, Share> shares_;
  Pace all_;
  bool report_is_due_ = false;
};

}  // namespace runnel
