#pragma once

#include <optional>
#include <string>
#include <vector>

#include "stream/io/event_loop.h"

namespace runnel::broker {

/// The seam for the journal, which keeps each transaction of the catalog and says which broker
/// leads. Calls block, and throw Error: broker_unavailable if the journal cannot be reached.
/// A change that throws may have taken effect, and may be seen and then lost. One that returns is
/// durable, and so is all that came before it. One thread uses it at a time.
class Journal {
 public:
  struct Entry {
    /// Rises by one with each transaction. An entry that starts the journal has no changes.
    std::uint64_t position = 0;
    /// Random, so that two histories differ even where they are equally long.
    std::uint64_t stamp = 0;
    std::string changes;
  };

  struct Excerpt {
    /// The catalog's version after the journal's last entry.
    std::uint32_t version = 0;
    std::vector<Entry> entries;
    /// PostgreSQL has replicas, so the last entry may be one that they lack, and whose append has
    /// failed.
    bool may_lose_last = false;
  };

  /// What a leader knows of the journal.
  struct Term {
    std::uint64_t epoch = 0;
    /// The position of the last entry.
    std::uint64_t position = 0;
    /// The position of the latest whole snapshot.
    std::uint64_t snapshot = 0;
    /// The size of the entries after that snapshot.
    std::uint64_t backlog_bytes = 0;
    /// This broker saw an earlier leader append, and has had the same connection since. So the
    /// journal cannot have gone back.
    bool is_unbroken = false;
  };
  /// About what an entry takes besides its changes.
  static constexpr std::uint64_t entry_overhead_bytes = 100;

  virtual ~Journal() = default;

  /// Connects if need be, and refuses a journal that could lose a commit. Returns the id that it
  /// shares with its store, or nothing while it is empty.
  virtual std::optional<std::string> id() = 0;
  /// Up to `most` entries, from `position` or else the oldest after it. The one at `position` comes
  /// without its changes.
  virtual Excerpt read(std::uint64_t position, std::size_t most) = 0;

  /// The lock only keeps brokers from deposing each other: the epoch is what makes it safe. It goes
  /// with the connection, which the journal ends once that has been silent for `patience`.
  virtual bool try_to_lock(Duration patience) = 0;
  virtual void set_patience(Duration patience) = 0;
  virtual void disconnect() = 0;

  virtual void create(const std::string& id, std::uint32_t version) = 0;
  virtual void destroy() = 0;
  /// After this, no append of an earlier epoch can succeed, even one that is under way.
  virtual Term raise_epoch() = 0;

  // These return false, and do nothing, unless `epoch` is the current one.

  [[nodiscard]] virtual bool is_current(std::uint64_t epoch) = 0;
  [[nodiscard]] virtual bool append(std::uint64_t epoch, const Entry& entry) = 0;
  [[nodiscard]] virtual bool note_snapshot(std::uint64_t epoch, std::uint64_t position) = 0;
  /// Appends the entry and raises the journal's version, both or neither.
  [[nodiscard]] virtual bool append_migration(std::uint64_t epoch, const Entry& entry,
                                              std::uint32_t version) = 0;

  /// Deletes up to `most` of the oldest entries before `position`. Returns how many.
  virtual std::size_t trim(std::uint64_t position, std::size_t most) = 0;
};

}  // namespace runnel::broker
