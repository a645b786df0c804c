#pragma once

#include <runnel/group.h>

#include "consumer/feed.h"

namespace runnel::consumer {

/// The one partition to read from, or any if the topic is absent.
struct Focus {
  std::optional<std::string_view> topic;
  std::uint32_t partition = 0;
};

/// A reader's side on the application's thread: it hands out what the feed has ready, with the
/// lanes taking turns, and keeps track of what was handed out. It never waits for the broker.
class Outlet : public std::enable_shared_from_this<Outlet> {
 public:
  /// The first entry of a lane, lent out to be walked through without the lock.
  struct Lease {
    std::shared_ptr<Lane> lane;
    std::shared_ptr<Entry> entry;
    /// The application pops records from this.
    Batch batch;
    /// The application has come back from the records before this offset.
    Offset finished_with = 0;
  };

  explicit Outlet(std::shared_ptr<Feed> feed) : feed_{std::move(feed)} {}

  /// The application has come back: it is done with all it had. Waits for the next entry and
  /// returns whether there is one. Gaps and failures are reported from here.
  bool lease_next(Instant deadline, const Focus& focus = {});
  /// Moves to a further entry if one is ready now, as part of the same call by the application.
  bool lease_another(const Focus& focus);
  Lease& lease() { return lease_; }
  /// Notes how far the application has got in the lease, and ends it.
  void end_lease();

  [[nodiscard]] bool ended();
  [[nodiscard]] bool writer_was_lost() const;

  /// Makes all that was handed out the position to store. Throws if some of it was evicted.
  void mark_processed();
  void mark_processed(std::string_view topic, std::uint32_t partition, Offset position);

  // With no partition, these cover all of the topic's.
  wire::LocateT plan_seek(std::string_view topic, std::optional<std::uint32_t> partition,
                          From from);
  void seek(std::string_view topic, const wire::LocateT& plan, const wire::LocatedT& located);
  void set_paused(std::string_view topic, std::optional<std::uint32_t> partition, bool paused);

  std::vector<PartitionName> assignment();
  void rewind();
  GroupProgress progress();

  Feed& feed() { return *feed_; }

 private:
  Lanes lanes_of(std::string_view topic, std::optional<std::uint32_t> partition);
  void note_progress();
  void return_lease();
  void come_back();
  std::shared_ptr<Lane> next_lane(const Focus& focus);
  [[nodiscard]] bool has_ready_entry(const Lane& lane) const;
  void begin_lease(const std::shared_ptr<Lane>& lane);
  std::optional<Gap> pass_obstacle(Lane& lane);
  void check_failures();
  [[nodiscard]] bool all_ended();
  void require_group() const;

  std::shared_ptr<Feed> feed_;
  Lease lease_;
  /// The subscription that was last found not to have ended.
  std::uint32_t unended_ = 0;
  /// The lanes that moved since the application last came back.
  Lanes touched_;
};

}  // namespace runnel::consumer
