#pragma once

#include <boost/container/static_vector.hpp>

#include "broker/log/stored_batches.h"
#include "broker/rewriting/key_map.h"

namespace runnel::broker {

/// Visits all of a batch's records, each once its place in `keys` is on its way into the cache. In
/// a large map, waiting for each in turn would take most of a compaction's time.
template <class Visit>
void scan_with_keys(StoredBatches& batches, const StoredFlush& flush, const PlacedExtent& placed,
                    const KeyMap* keys, const Visit& visit) {
  constexpr std::size_t at_once = 32;
  boost::container::static_vector<std::pair<FoundRecord, format::StoredRecord>, at_once> gathered;
  const auto visit_gathered = [&] {
    for (const auto part : {KeyMap::Part::slot, KeyMap::Part::entry}) {
      for (const auto& [found, record] : gathered) {
        if (keys != nullptr && record.key)
          keys->prefetch(part, placed.extent.partition, *record.key);
      }
    }
    for (const auto& [found, record] : gathered) visit(found, record);
    gathered.clear();
  };
  batches.scan(flush, placed, [&](const FoundRecord& found) {
    gathered.emplace_back(found, format::decode_record(found.bytes.data()));
    if (gathered.size() == at_once) visit_gathered();
    return true;
  });
  visit_gathered();
}

}  // namespace runnel::broker
