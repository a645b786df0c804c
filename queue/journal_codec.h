#pragma once

#include <runnel/units.h>

#include "queue/queue_state.h"

namespace runnel::queue {

/// Turns a QueueState into the records of its journal and back: changes, with a snapshot now and
/// then. It has no I/O and no clock. docs/format.md has the bytes.
class JournalCodec {
 public:
  /// Fewer bytes than this ever follow the last snapshot, so older records may be deleted.
  static constexpr std::size_t retained_bytes = 2_MiB;

  /// `items` is the id of the queue's topic. Records of an earlier topic are passed over.
  explicit JournalCodec(const Uuid& items) : items_{items} {}

  /// Give it the stored records in order, and a new state whose floor is raised as far as is known.
  /// `written` is the record's time, where that is known.
  void replay(std::string_view record, QueueState& state, Moment now, Timestamp written = {});

  /// Takes the state's changes. Store the record in one commit with the letters of the dead items
  /// in `buried`, and then bury those, before the next call.
  std::string make_record(QueueState& state, std::span<const Offset> buried, Moment now);
  /// The last record was not stored. The next one makes up for it.
  void record_lost() { needs_snapshot_ = true; }

 private:
  Uuid items_;
  bool replayed_snapshot_ = false;
  bool needs_snapshot_ = true;
  std::size_t bytes_since_snapshot_ = 0;
};

}  // namespace runnel::queue
