#include "stream/io/own_rings.h"

#include <algorithm>
#include <utility>

#include "stream/base/rare_path.h"

namespace runnel {

std::shared_ptr<Ring> OwnRings::ring_for(const Uuid& topic, std::size_t bytes) {
  const IoThresholds& thresholds = loop_.thresholds;
  if (loads_.empty()) end_period_later();
  Load& load = loads_[topic];
  load.bytes_this_period += bytes;
  const auto has_ring = [](const auto& other) { return other.second.ring != nullptr; };
  if (load.ring || load.bytes_this_period < thresholds.ring_worthy_bytes ||
      std::cmp_greater_equal(std::ranges::count_if(loads_, has_ring), thresholds.rings_per_client))
    return load.ring;
  if (auto memory = loop_.make_shared_memory(Ring::memory_for(thresholds.ring_bytes)))
    load.ring = std::make_shared<Ring>(std::move(memory));
  return load.ring;
}

RoomSource OwnRings::rooms_of(const Uuid& topic) const {
  const auto load = loads_.find(topic);
  return load != loads_.end() && load->second.ring ? load->second.ring->rooms() : RoomSource{};
}

void OwnRings::end_period_later() {
  loop_.after(loop_.thresholds.ring_period, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->end_period();
  });
}

void OwnRings::end_period() {
  for (auto next = loads_.begin(); next != loads_.end();) {
    Load& load = next->second;
    if (std::exchange(load.bytes_this_period, 0) >= loop_.thresholds.ring_worthy_bytes) {
      ++next;
      continue;
    }
    if (load.ring) rare_path<"ring: a writer that has slowed gives it back">();
    next = loads_.erase(next);
  }
  if (!loads_.empty()) end_period_later();
}

}  // namespace runnel
