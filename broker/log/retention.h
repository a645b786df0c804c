#pragma once

#include "broker/log/topics.h"

namespace runnel::broker {

/// Decides how far topics' floors may rise. It looks only at topics where something has changed
/// or expired.
class Retention {
 public:
  using RaiseFloor = std::function<void(Topic&, LogPoint)>;
  /// For each partition, how far every group has acked. Empty with no group.
  using Acked = std::function<std::vector<Offset>(const Topic&)>;
  Retention(Context& context, Topics& topics, Acked acked, RaiseFloor raise_floor);

  /// The topic has new flushes, positions or settings.
  void changed(const Topic& topic);
  void changed_all();
  /// No topic is being copied any more.
  void copy_ended();
  void tick();
  /// Does a bounded part of the work. Returns whether it needs another round.
  bool step();

 private:
  /// Returns whether more of the topic may have to go.
  bool trim(Topic& topic);
  /// `passed` counts the flushes that it went through one by one.
  LogPoint find_floor(const Topic& topic, Timestamp expired, std::size_t& passed);

  Context& context_;
  Topics& topics_;
  Acked acked_;
  RaiseFloor raise_floor_;
  /// When each topic needs its next look.
  std::unordered_map<TopicKey, Timestamp> next_look_;
  std::set<TopicKey> due_;
  std::set<TopicKey> held_;
};

}  // namespace runnel::broker
