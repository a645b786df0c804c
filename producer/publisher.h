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
  struct Slot {
    explicit Slot(StreamWriter opened) : writer{std::move(opened)} {}
    StreamWriter writer;
    std::atomic<std::uint64_t> last_use = 0;
  };

  void open(std::string_view topic);

  Open open_;
  std::shared_mutex mutex_;
  std::map<std::string, Slot, std::less<>> writers_;
  std::atomic<std::uint64_t> uses_ = 0;
};

}  // namespace runnel::producer
