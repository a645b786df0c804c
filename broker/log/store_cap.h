#pragma once

#include "broker/log/topics.h"

namespace runnel::broker {

/// Keeps the stored batches of all topics within the broker's cap. A topic may grow only while the
/// room that is left is a good part of its own size, so the largest is the first to be refused.
class StoreCap {
 public:
  StoreCap(Context& context, Topics& topics);

  /// For a change of size that no TopicChange tells of.
  void count(const Topic& topic);

  /// By how many bytes the topic may grow.
  [[nodiscard]] std::uint64_t room_for(const Topic& topic) const;
  [[nodiscard]] bool admits(const Topic& topic, std::uint64_t bytes) const;
  /// Throws disk_full unless there is room for `bytes`, and for what the topic was last refused.
  void require_room(const Topic& topic, std::uint64_t bytes);

 private:
  void forget(const Topic& topic);

  Appends& appends_;
  std::uint64_t max_bytes_;
  std::uint64_t total_ = 0;
  std::unordered_map<TopicKey, std::uint64_t> sizes_;
  std::unordered_map<TopicKey, std::uint64_t> refused_;
};

}  // namespace runnel::broker
