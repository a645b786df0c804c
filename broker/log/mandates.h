#pragma once

#include "broker/log/sequencer.h"

namespace runnel::broker {

/// Lets exclusive writers commit by themselves, and finds in their segments what they have not yet
/// told of. Any flush that is found whole is committed, and its writer later gets the receipt.
class Mandates {
 public:
  Mandates(Context& context, Topics& topics, Writers& writers, Sequencer& sequencer);

  wire::MandateT grant(ClientId client, const wire::TakeMandateT& request);
  /// Makes the topic's end cover every commit that has returned. A request that looks a topic up
  /// under Topics::CatchingUp needs neither of these.
  Result<> catch_up(Topic& topic);
  void catch_up_all();
  /// Afterwards the writer commits only through the broker. If it fails, the mandate stays.
  Result<> end(Writer& writer);
  void end_all();

 private:
  Writer& holder_of(const Topic& topic);
  Result<> attempt(const Topic& topic, const Task& work);
  void take_in(Topic& topic, Writer& writer);

  Context& context_;
  Topics& topics_;
  Writers& writers_;
  Sequencer& sequencer_;
  std::set<TopicKey> mandated_;
  /// The mandates from before the store was opened, each with whether a failure has been logged for
  /// it.
  std::map<TopicKey, bool> inherited_;
  std::uint64_t last_mandate_ = 0;
};

}  // namespace runnel::broker
