#pragma once

#include "broker/common/queue_model.h"
#include "broker/log/stored_batches.h"
#include "broker/queues/own_writer.h"

// How an item becomes a dead letter, and a letter an item again. These calls block, and need
// nothing of the broker, so a helper thread makes them.
namespace runnel::broker {

/// Records to copy, which lie in one batch.
struct Parcel {
  /// The records' offsets. For dead items it also has their tries and their reason.
  ItemRun run;
  /// The flush that holds the records, cut down to their batch.
  StoredFlush flush{};
  bool is_cold = false;
  /// Why the batch cannot be read. Empty unless that has been found.
  std::string damage{};
};

/// Adds a letter for each item. The letter of an unreadable item has no value, and says why.
/// An item that a taker has reported as damaged gets no letter if it reads correctly here.
void write_letters(StoredBatches& items, std::span<Parcel> parcels, OwnWriter& letters);

/// Adds the item of each letter, and returns how many those were. A letter that cannot be read, or
/// has no item, is followed by a new letter that says so.
std::uint64_t restore_items(StoredBatches& dead, std::span<Parcel> parcels, OwnWriter& items,
                            OwnWriter& letters);

}  // namespace runnel::broker
