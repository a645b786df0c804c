#pragma once

#include <runnel/stream_writer.h>

#include <map>
#include <shared_mutex>

namespace runnel::producer {

/// The writers behind Producer::publish(): one for each topic that was used lately.
class Publisher {
 public:
  using Open = std::function<StreamWriter(std::string_view topic)>;
  explicit Publisher(Open open) : open_{std::move(open)} {}

  /// With `hurry`, it starts a commit, where otherwise the flush interval would.
  std::vector<std::future<RecordPosition>> write(std::string_view topic,
                                                 std::span<const Record> records, bool hurry);

 private:
  /// Whoever waits for the broker or for room holds only the lock of that topic's slot.
  struct Slot {
    /// Shared while the writer is used, and exclusive while it is opened or closed.
    std::shared_mutex mutex;
    std::optional<StreamWriter> writer;
    bool retired = false;
    /// Under the publisher's mutex.
    std::uint64_t last_use = 0;
  };

  std::shared_ptr<Slot> slot_of(std::string_view topic);
  void open(Slot& slot, std::string_view topic);
  void retire_oldest();

  Open open_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Slot>, std::less<>> slots_;
  std::uint64_t uses_ = 0;
};

}  // namespace runnel::producer
