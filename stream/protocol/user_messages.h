#pragma once

#include "format/wire.h"
#include "stream/base/rights.h"

// What is sent to manage users, and what comes back. The requests throw for what makes no sense.
// A client makes each token itself and sends only its verifier, so a request can be sent twice.
namespace runnel {

wire::AddUserT create_user_request(std::string_view name, std::string_view token,
                                   const UserLimits& limits);
wire::DescribeUserT describe_user_request(std::string_view name);
wire::AlterUserT alter_user_request(std::string_view name, const UserLimits& limits);
wire::RotateTokenT rotate_request(std::string_view name, std::string_view token,
                                  std::chrono::milliseconds overlap);
/// With no scope, `monitor` is for all topics and groups.
wire::ChangeRightsT grant_request(std::string_view name, Right right, const RightScope& scope);
/// With no scope, all of that right goes. Throws unless the user has just what is named, since it
/// could otherwise keep the right by another pattern unnoticed.
wire::ChangeRightsT revoke_request(const UserInfo& user, Right right, const RightScope& scope);

Permission from_wire(const wire::PermissionT& permission);
Verifier from_wire(const wire::TokenT& token);
KnownUser from_wire(const wire::UserT& user);
/// Only a gateway needs the keys of its tokens.
wire::UserT to_wire(const KnownUser& user, bool with_keys = false);

}  // namespace runnel
