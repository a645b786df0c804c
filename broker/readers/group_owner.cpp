#include "broker/readers/group_owner.h"

namespace runnel::broker {

void GroupOwner::require_open_to(const std::string& group, Party other, ClientId connection) const {
  if (is_nobody()) return;
  const bool is_owner = other == party && connection == client;
  const bool joins =
      other == Party::members &&
      (party == Party::members || (party == Party::subscriber && connection == client));
  const bool is_unread = party == Party::subscriber && client == nobody && readers == 0;
  if (is_owner || joins || (other == Party::administrator && is_unread)) return;
  if (party == Party::subscriber && other != Party::administrator) {
    throw make_error(ErrorCode::conflict, "{} is a named subscriber's id, not a group to join",
                     quote(group));
  }
  throw refusal(group);
}

Error GroupOwner::refusal(const std::string& group) const {
  if (party == Party::broker) {
    return make_error(ErrorCode::conflict, "group {} belongs to the work queue of that name",
                      quote(group));
  }
  return make_error(ErrorCode::conflict, "group {} is being read by {} {}: stop them first",
                    quote(group), std::max(readers, 1U),
                    party == Party::gateway ? "Kafka consumers" : "of its members");
}

}  // namespace runnel::broker
