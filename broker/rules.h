#pragma once

#include "broker/log/topics.h"

namespace runnel::broker {

/// Throws access_denied unless the user has the rights that the request needs. It comes before all
/// other checks, so that no other refusal tells of what the user may not see.
void authorize(const User& user, const wire::Message& request, Topics& topics,
               const Config& config);

/// For the log: what the request does to users, rights, topics or groups. Empty for any other.
std::string change_in(const wire::Message& request, Topics& topics);

}  // namespace runnel::broker
