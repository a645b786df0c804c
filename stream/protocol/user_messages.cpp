#include "stream/protocol/user_messages.h"

#include <algorithm>

#include "stream/base/names.h"
#include "stream/protocol/credentials.h"

namespace runnel {
namespace {

template <class Request>
Request about_user(std::string_view name) {
  check_user_name(name);
  Request request;
  request.name = name;
  return request;
}

std::unique_ptr<wire::TokenT> verifier_to_send(std::string_view token) {
  const Verifier verifier = verifier_of(token);
  return std::make_unique<wire::TokenT>(wire::TokenT{.fingerprint = verifier.fingerprint,
                                                     .stored_key = verifier.stored_key,
                                                     .server_key = verifier.server_key});
}

std::vector<std::unique_ptr<wire::PermissionT>> to_wire(const std::vector<Permission>& all) {
  std::vector<std::unique_ptr<wire::PermissionT>> sent;
  sent.reserve(all.size());
  for (const auto& [right, on, pattern] : all) {
    sent.push_back(std::make_unique<wire::PermissionT>(
        wire::PermissionT{.right = raw(right), .on_group = on == On::group, .pattern = pattern}));
  }
  return sent;
}

std::vector<Permission> permissions_in(Right right, const RightScope& scope) {
  std::vector<Permission> named;
  if (scope.topic) named.push_back({right, On::topic, *scope.topic});
  if (scope.group) named.push_back({right, On::group, *scope.group});
  for (const Permission& permission : named) check_pattern(permission.pattern);
  return named;
}

}  // namespace

wire::AddUserT create_user_request(std::string_view name, std::string_view token,
                                   const UserLimits& limits) {
  auto request = about_user<wire::AddUserT>(name);
  request.token = verifier_to_send(token);
  request.max_connections = limits.max_connections.value_or(0);
  request.max_bytes_per_second = limits.max_bytes_per_second.value_or(0);
  return request;
}

wire::DescribeUserT describe_user_request(std::string_view name) {
  return about_user<wire::DescribeUserT>(name);
}

wire::AlterUserT alter_user_request(std::string_view name, const UserLimits& limits) {
  auto request = about_user<wire::AlterUserT>(name);
  request.max_connections = limits.max_connections;
  request.max_bytes_per_second = limits.max_bytes_per_second;
  return request;
}

wire::RotateTokenT rotate_request(std::string_view name, std::string_view token,
                                  std::chrono::milliseconds overlap) {
  auto request = about_user<wire::RotateTokenT>(name);
  request.token = verifier_to_send(token);
  request.overlap_ms = overlap.count();
  return request;
}

wire::ChangeRightsT grant_request(std::string_view name, Right right, const RightScope& scope) {
  auto request = about_user<wire::ChangeRightsT>(name);
  const bool names_none = !scope.topic && !scope.group;
  if (names_none && right != Right::monitor) {
    throw make_error(ErrorCode::invalid_argument,
                     "the right to {} needs a pattern of topics or of groups, such as '*' for all",
                     format_right(right));
  }
  request.granted = to_wire(permissions_in(right, names_none ? RightScope{"*", "*"} : scope));
  return request;
}

wire::ChangeRightsT revoke_request(const UserInfo& user, Right right, const RightScope& scope) {
  std::vector<Permission> held = user.permissions;
  std::erase_if(held, [&](const Permission& one) { return one.right != right; });
  if (held.empty()) {
    throw make_error(ErrorCode::conflict, "user {} has no right to {} anything", quote(user.name),
                     format_right(right));
  }
  const std::vector<Permission> named = permissions_in(right, scope);
  for (const Permission& permission : named) {
    if (std::ranges::count(held, permission) == 0) {
      throw make_error(
          ErrorCode::conflict,
          "user {} was not granted the right to {} {}: name a pattern as it was granted",
          quote(user.name), format_right(right), format_subject(permission.on, permission.pattern));
    }
  }
  auto request = about_user<wire::ChangeRightsT>(user.name);
  request.revoked = to_wire(named.empty() ? held : named);
  return request;
}

Permission from_wire(const wire::PermissionT& permission) {
  if (permission.right > raw(Right::monitor))
    throw Error{ErrorCode::protocol, "there is no such right"};
  return {Right{permission.right}, permission.on_group ? On::group : On::topic, permission.pattern};
}

Verifier from_wire(const wire::TokenT& token) {
  return {token.fingerprint, token.stored_key, token.server_key,
          Timestamp{std::chrono::nanoseconds{token.expires_ns}}};
}

KnownUser from_wire(const wire::UserT& user) {
  KnownUser known{{user.name, {}, user.max_connections, user.max_bytes_per_second}};
  for (const auto& permission : user.permissions)
    known.permissions.push_back(from_wire(*permission));
  for (const auto& token : user.tokens) {
    const Timestamp end = known.tokens.emplace_back(from_wire(*token)).expires;
    if (end > known.old_tokens_until.value_or(Timestamp{})) known.old_tokens_until = end;
  }
  return known;
}

wire::UserT to_wire(const KnownUser& user, bool with_keys) {
  wire::UserT sent;
  sent.name = user.name;
  sent.permissions = to_wire(user.permissions);
  sent.max_connections = user.max_connections;
  sent.max_bytes_per_second = user.max_bytes_per_second;
  for (const Verifier& token : user.tokens) {
    sent.tokens.push_back(std::make_unique<wire::TokenT>(
        wire::TokenT{.fingerprint = token.fingerprint,
                     .stored_key = with_keys ? token.stored_key : "",
                     .server_key = with_keys ? token.server_key : "",
                     .expires_ns = token.expires.time_since_epoch().count()}));
  }
  return sent;
}

}  // namespace runnel
