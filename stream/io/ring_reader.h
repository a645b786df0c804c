#pragma once

#include <map>
#include <set>

#include "stream/io/ring.h"
#include "stream/io/segments.h"

namespace runnel {

/// Finds the rings of writers on this host, and keeps each for as long as it is of use.
class RingReader : public std::enable_shared_from_this<RingReader> {
 public:
  struct Read {
    SegmentName segment;
    std::filesystem::path path;
    FilePosition position{};
    std::span<char> bytes;
    /// Gets how many of the first bytes came from a ring.
    std::function<void(std::size_t)> done;
  };

  explicit RingReader(EventLoop& loop) : loop_{loop} {}

  [[nodiscard]] bool has_rings_of(const Uuid& topic) const { return topics_.contains(topic); }
  /// Returns false, and never calls `done`, if there is no ring to try.
  bool start(const Read& read);

 private:
  struct KnownRing {
    std::shared_ptr<const MemoryView> view;
    bool used_this_period = true;
  };
  struct TopicRings {
    std::map<std::uint64_t, KnownRing> by_id;
    std::set<SegmentId> asked_this_period;
  };

  /// Returns whether the read now waits for its writer's answer.
  bool ask_writer(const Read& read);
  void take_answer(const SegmentName& segment, std::shared_ptr<const MemoryView> view);
  std::size_t copy(const Read& read);
  void end_period_later();
  void end_period();

  EventLoop& loop_;
  std::map<Uuid, TopicRings> topics_;
  std::map<SegmentId, std::weak_ptr<std::vector<Read>>> waiting_;
};

}  // namespace runnel
