#include "stream/io/audit_log.h"

#include <runnel/units.h>

#include "stream/base/logging.h"

namespace runnel {
namespace {

constexpr std::uint64_t lines_per_second = 10;
constexpr std::uint64_t all_lines_per_second = 100;
/// So many seconds' worth of lines may come at once.
constexpr Duration burst = 20s;

std::string naming(const std::string& user) {
  return user.empty() ? "an unknown user" : "user " + quote(user);
}

}  // namespace

void AuditLog::add(const std::string& user, std::string_view address, std::string_view deed) {
  Share& share = shares_[user];
  const Instant now = loop_.now();
  if (share.pace.backlog(now, lines_per_second) < burst &&
      all_.backlog(now, all_lines_per_second) < burst) {
    share.pace.spend(1);
    all_.spend(1);
    return log(level_, "{} at {} {}", naming(user), escape(address), escape(deed));
  }
  ++share.omitted;
  if (!std::exchange(report_is_due_, true)) loop_.after(5s, [this] { report_omitted(); });
}

void AuditLog::report_omitted() {
  report_is_due_ = false;
  for (auto& [user, share] : shares_) {
    if (share.omitted > 0)
      log(level_, "{} more lines about {} were left out", std::exchange(share.omitted, 0),
          naming(user));
  }
}

}  // namespace runnel
