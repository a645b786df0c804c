#pragma once

#include <set>

#include "broker/common/object_store.h"
#include "tests/sim/scheduler.h"

namespace runnel::sim {

/// Stands in for S3. A request that fails may have taken effect, or may do so later.
class ObjectServer {
 public:
  static constexpr Duration latest_effect = 1s;

  explicit ObjectServer(Scheduler& scheduler) : scheduler_{scheduler} {}

  std::shared_ptr<broker::ObjectStore> client_for(Owner process);

  std::map<std::string, std::string> objects;
  /// By key and id: the parts so far.
  std::map<std::pair<std::string, std::string>, std::map<std::size_t, std::string>> uploads;

  // Faults.

  /// Says whether the next request fails.
  std::function<bool()> fails;
  /// Says whether it stores other bytes than it is given, without a word.
  std::function<bool()> garbles;
  Duration slowest = 2ms;

 private:
  class Client;

  Scheduler& scheduler_;
  const Owner life_ = std::make_shared<Life>();
  std::uint64_t last_upload_ = 0;
};

}  // namespace runnel::sim
