#pragma once

#include "broker/catalog/tag_table.h"
#include "broker/log/writers.h"

namespace runnel::broker {

/// The marks that writers commit together with their records.
class TagStore {
 public:
  TagStore(Context& context, Topics& topics, Writers& writers)
      : context_{context}, topics_{topics}, writers_{writers} {
    sweeps_.soon();
  }

  /// Throws unless the commit may set its tags. Changes nothing.
  void check(ClientId client, const wire::NotifyT& request);
  /// Stores the tags of a commit whose first flush has got these offsets.
  void save(const wire::NotifyT& request, const std::vector<Offset>& offsets, Timestamp now);
  wire::TagsT find(ClientId client, const wire::FindTagsT& request);

 private:
  /// Returns whether it is new.
  bool check_replacement(const Topic& topic, const wire::TagT& tag, bool may_be_a_repeat);
  /// Forgets some of the tags whose time is over.
  void sweep();

  Context& context_;
  TagTable table_{context_.catalog};
  Topics& topics_;
  Writers& writers_;
  Chore<> sweeps_{context_.scheduler, [this](OnlyKey) { sweep(); }};
  TagTable::Place swept_up_to_;
};

}  // namespace runnel::broker
