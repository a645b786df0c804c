#pragma once

#include <map>

#include "stream/io/event_loop.h"
#include "stream/io/ring.h"

namespace runnel {

/// The rings of one client's writers: one for a topic, and only while it is written quickly.
class OwnRings : public std::enable_shared_from_this<OwnRings> {
 public:
  explicit OwnRings(EventLoop& loop) : loop_{loop} {}

  /// Counts a large write. Returns the ring that it should go through, or null.
  std::shared_ptr<Ring> ring_for(const Uuid& topic, std::size_t bytes);
  /// Those of the topic's ring, if it has one.
  [[nodiscard]] RoomSource rooms_of(const Uuid& topic) const;

 private:
  struct Load {
    std::uint64_t bytes_this_period = 0;
    std::shared_ptr<Ring> ring;
  };
  void end_period_later();
  void end_period();

  EventLoop& loop_;
  std::map<Uuid, Load> loads_;
};

}  // namespace runnel
