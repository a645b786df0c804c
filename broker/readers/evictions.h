#pragma once

#include <deque>
#include <set>

#include "broker/common/model.h"

namespace runnel::broker {

/// The members that an operator has evicted, so that one which reconnects does not come back in.
class Evictions {
 public:
  static Error notice(const std::string& group) {
    return make_error(ErrorCode::fenced, "an operator has evicted this member from group {}",
                      quote(group));
  }

  void add(const std::string& group, ClientId client) {
    if (evicted_.emplace(client, group).second) oldest_first_.emplace_back(client, group);
    if (evicted_.size() <= most_remembered) return;
    evicted_.erase(oldest_first_.front());
    oldest_first_.pop_front();
  }

  void require_welcome(const std::string& group, ClientId client) const {
    if (evicted_.contains({client, group})) throw notice(group);
  }

 private:
  static constexpr std::size_t most_remembered = 10'000;

  std::set<std::pair<ClientId, std::string>> evicted_;
  std::deque<std::pair<ClientId, std::string>> oldest_first_;
};

}  // namespace runnel::broker
