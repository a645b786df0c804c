#pragma once

#include "async/atomic_writer.h"
#include "async/clients.h"
#include "queue/queue_state.h"

namespace runnel::queue {

inline Moment this_moment() {
  return {std::chrono::steady_clock::now(), std::chrono::system_clock::now()};
}

/// Adds the items that need more than their records stored: an id, a delay, or the place of their
/// dead letter. That goes into tags of the same commit, so a crash cannot part the two.
class Intake {
 public:
  struct Events {
    /// From true until false, the topic's new items must not be handed out.
    std::function<void(bool)> committing;
    /// For each item that is stored, before that ends. The time may be over.
    std::function<void(Offset item, Instant not_before)> stored;
  };

  Intake(async::Clients& clients, KnownTopic items, Events events)
      : clients_{clients}, items_{std::move(items)}, events_{std::move(events)} {}

  /// Reports the delays that are stored and not over.
  Async<> recall_delays();
  /// Calls that overlap share a commit.
  Async<std::vector<Offset>> add(std::span<const NewItem> items);
  /// Moves up to `most` records of that topic here, and returns how many.
  Async<std::uint64_t> redrive(const std::string& dead_letters, std::uint64_t most,
                               const async::Waiter& caller);
  /// Deletes the letters that were put back just before a crash.
  Async<> finish_redrive(const std::string& dead_letters);
  Async<> close();

 private:
  struct Addition {
    std::span<const NewItem> items;
    std::vector<Offset> ids{};
    MaybeError failure{};
    bool is_done = false;
  };

  std::vector<Addition*> next_round();
  Async<std::map<std::string, Offset>> find_known(std::span<Addition* const> round);
  Async<> add_together(std::span<Addition* const> round);
  Async<> open_writer();
  /// Returns the first offset.
  Async<Offset> commit(std::vector<wire::TagT> tags, std::vector<Instant> not_before);
  Async<std::uint64_t> redrive_partition(const KnownTopic& dead, std::uint32_t partition,
                                         std::uint64_t most, const async::Waiter& caller);
  Async<std::string> redriven(const KnownTopic& dead, std::uint32_t partition);
  Async<> delete_letters(const KnownTopic& dead, std::uint32_t partition, Offset end);

  async::Clients& clients_;
  const KnownTopic items_;
  const Events events_;
  /// Opened when it is first needed, since it counts as a writer of the topic.
  std::unique_ptr<async::AtomicWriter> writer_;
  async::Mutex writing_;
  std::deque<Addition*> waiting_;
  bool closed_ = false;
};

}  // namespace runnel::queue
