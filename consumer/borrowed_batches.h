#pragma once

#include <runnel/broker_consumer.h>

#include <map>

#include "stream/base/temporary_directory.h"
#include "stream/client.h"

namespace runnel::consumer {

/// Temporary files with cold batches, for a program that opens files itself.
class BorrowedBatches {
 public:
  /// Returns a temporary file that has the batch at the same position as its segment.
  std::filesystem::path fetch(Client& client, const Uuid& topic,
                              const BatchNotification& notification);
  /// Removes the partition's files up to this one's.
  void give_back(const BatchNotification& notification);

 private:
  std::optional<TemporaryDirectory> directory_;
  /// By partition and end offset.
  std::map<std::pair<std::uint32_t, Offset>, std::filesystem::path> files_;
};

}  // namespace runnel::consumer
