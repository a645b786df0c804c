#pragma once

#include <map>

#include "broker/common/model.h"

namespace runnel::broker {

/// How many partitions each member has.
using Totals = std::map<ClientId, std::size_t>;

/// One topic's part of a group's assignment.
struct Share {
  /// For each member that reads the topic, which of its partitions it will take.
  std::map<ClientId, std::vector<bool>> willing;
  /// In: who has each partition now, or nobody. Out: who should have it.
  std::vector<ClientId> owners;
};

/// Spreads each topic evenly over its members, and their totals as evenly as that allows, while
/// moving few partitions. `totals` has what the members hold of other topics.
void balance(std::vector<Share>& topics, Totals totals = {});

}  // namespace runnel::broker
