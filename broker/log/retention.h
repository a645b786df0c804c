#pragma once

#include "broker/log/writers.h"

namespace runnel::broker {

/// Raises topics' floors. It looks only at topics where something has changed or expired.
class Retention {
 public:
  Retention(Context& context, Topics& topics, Writers& writers);

  /// Deletes all of the topic before `floor`.
  void raise_floor(Topic& topic, LogPoint floor);
  /// For a change that may concern any topic.
  void look_at_all();
  void tick();

 private:
  void look_soon(const Topic& topic);
  void trim(TopicKey key);
  /// `passed` counts the flushes that it went through one by one.
  LogPoint find_floor(const Topic& topic, Timestamp expired, std::size_t& passed);

  Context& context_;
  Topics& topics_;
  Writers& writers_;
  Chore<TopicKey> looks_;
  std::uint64_t clock_steps_ = 0;
};

}  // namespace runnel::broker
