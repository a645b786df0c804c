#include "broker/access/users.h"

#include "broker/common/limits.h"
#include "stream/base/names.h"
#include "stream/base/rare_path.h"
#include "stream/protocol/credentials.h"
#include "stream/protocol/user_messages.h"

namespace runnel::broker {
namespace {

constexpr std::size_t users_per_page = 100;
constexpr std::chrono::milliseconds longest_overlap = std::chrono::days{365};

Verifier new_token_in(const std::unique_ptr<wire::TokenT>& token) {
  if (!token || token->fingerprint.size() != 2 * key_bytes ||
      token->stored_key.size() != key_bytes || token->server_key.size() != key_bytes)
    throw Error{ErrorCode::protocol, "the request has no sound verifier"};
  return {token->fingerprint, token->stored_key, token->server_key};
}

}  // namespace

Users::Users(Catalog& catalog, EventLoop& loop, Rounds& rounds)
    : table_{catalog}, loop_{loop}, rounds_{rounds} {
  for (const User& user : table_.all()) by_id_[user.id] = &(by_name_[user.name] = user);
}

const User* Users::find(UserId id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : found->second;
}

const User* Users::find(const std::string& name) const {
  if (name == admin_name) return &admin_;
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : &found->second;
}

const User& Users::named(const std::string& name) const {
  check_user_name(name);
  const User* const user = find(name);
  if (user == nullptr)
    throw make_error(ErrorCode::unknown_user, "there is no user {}", quote(name));
  if (user->is_admin()) {
    throw Error{ErrorCode::unknown_user,
                "'admin' is not a stored user: it is the store's token, and has every right"};
  }
  return *user;
}

bool Users::may(UserId user, Right right, const Topic& topic) const {
  const User* const found = find(user);
  return found != nullptr && found->may(right, On::topic, topic.name);
}

void Users::leave(ClientId client) {
  clients_.erase(client);
  watchers_.erase(client);
}

const User* Users::of(ClientId client) const {
  const auto found = clients_.find(client);
  return found == clients_.end() ? nullptr : find(found->second);
}

const User& Users::create(const wire::AddUserT& request) {
  check_user_name(request.name);
  const Verifier token = new_token_in(request.token);
  if (const User* const existing = find(request.name)) {
    if (existing->find_token(token.fingerprint) != nullptr) return *existing;
    throw make_error(ErrorCode::conflict, "user {} exists already", quote(request.name));
  }
  limits::check("users", by_name_.size() + 1, limits::users);
  return save({{{request.name, {}, request.max_connections, request.max_bytes_per_second}, {token}},
               UserId{random_id()}});
}

const User& Users::alter(const wire::AlterUserT& request) {
  const User& before = named(request.name);
  User user = before;
  user.max_connections = request.max_connections.value_or(user.max_connections);
  user.max_bytes_per_second = request.max_bytes_per_second.value_or(user.max_bytes_per_second);
  if (user.max_connections == before.max_connections &&
      user.max_bytes_per_second == before.max_bytes_per_second)
    return before;
  disconnect(user.id);
  return save(std::move(user));
}

const User& Users::rotate(const wire::RotateTokenT& request) {
  const User& before = named(request.name);
  const Verifier token = new_token_in(request.token);
  if (before.find_token(token.fingerprint) != nullptr) return before;
  if (request.overlap_ms < 0 || request.overlap_ms > longest_overlap.count())
    throw Error{ErrorCode::invalid_argument, "the overlap must be from 0 to 365 days"};
  if (request.overlap_ms > 0)
    limits::check("tokens for one user", before.tokens.size() + 1, limits::tokens_per_user);
  User user = before;
  const Timestamp end = loop_.wall_time() + std::chrono::milliseconds{request.overlap_ms};
  for (Verifier& old : user.tokens)
    old.expires = old.expires == Timestamp{} ? end : std::min(old.expires, end);
  if (request.overlap_ms == 0) user.tokens.clear();
  user.tokens.push_back(token);
  return end_old_tokens(std::move(user));
}

const User& Users::change_rights(const wire::ChangeRightsT& request) {
  const User& before = named(request.name);
  limits::check("rights for one user", std::max(request.granted.size(), request.revoked.size()),
                limits::permissions_per_user);
  User user = before;
  std::size_t revoked = 0;
  for (const auto& sent : request.revoked)
    revoked += std::erase(user.permissions, from_wire(*sent));
  for (const auto& sent : request.granted) {
    const Permission permission = from_wire(*sent);
    check_pattern(permission.pattern);
    if (std::ranges::count(user.permissions, permission) == 0)
      user.permissions.push_back(permission);
  }
  limits::check("rights for one user", user.permissions.size(), limits::permissions_per_user);
  if (user.permissions == before.permissions) return before;
  if (revoked > 0) disconnect(user.id);
  return save(std::move(user));
}

void Users::remove(const std::string& name) {
  const auto removed = by_name_.extract(name);
  if (!removed) return;
  const UserId id = removed.mapped().id;
  by_id_.erase(id);
  table_.remove(id);
  disconnect(id);
  tell_watchers({{name}});
}

wire::UserPageT Users::page_after(const std::string& name) const {
  wire::UserPageT page;
  for (auto next = by_name_.upper_bound(name);
       next != by_name_.end() && page.users.size() < users_per_page; ++next)
    page.users.push_back(std::make_unique<wire::UserT>(to_wire(next->second)));
  return page;
}

void Users::tick() {
  for (const auto& [name, user] : by_name_) {
    // The oldest ends first.
    if (user.tokens.size() > 1 && user.tokens.front().expires <= loop_.wall_time()) {
      rare_path<"users: an old token's time is over">();
      end_old_tokens(user);
    }
  }
}

const User& Users::end_old_tokens(User user) {
  std::erase_if(user.tokens, [now = loop_.wall_time()](const Verifier& token) {
    return token.expires != Timestamp{} && token.expires <= now;
  });
  rounds_.disconnect([user](const Caller& caller) {
    return caller.user == user.id && user.find_token(caller.token.fingerprint) == nullptr;
  });
  return save(std::move(user));
}

const User& Users::save(User user) {
  table_.save(user);
  User& saved = by_name_[user.name];
  saved = std::move(user);
  by_id_[saved.id] = &saved;
  tell_watchers(saved);
  return saved;
}

void Users::disconnect(UserId user) {
  rounds_.disconnect([user](const Caller& caller) { return caller.user == user; });
}

void Users::tell_watchers(const KnownUser& user) {
  for (const ClientId client : watchers_) rounds_.push(client, wire::wrap(to_wire(user, true)));
}

}  // namespace runnel::broker
