#pragma once

#include <map>
#include <unordered_map>

#include "broker/catalog/user_table.h"
#include "broker/common/rounds.h"

namespace runnel::broker {

/// The users, and which of them each client is. A change that takes anything away disconnects the
/// clients that it concerns, so that nothing which they were given before outlasts it.
class Users {
 public:
  Users(Catalog& catalog, EventLoop& loop, Rounds& rounds);

  [[nodiscard]] const User* find(UserId id) const;
  [[nodiscard]] const User* find(const std::string& name) const;
  /// Throws unknown_user, also for the administrator, of whom nothing can be changed.
  [[nodiscard]] const User& named(const std::string& name) const;
  [[nodiscard]] bool may(UserId user, Right right, const Topic& topic) const;

  void enter(ClientId client, UserId user) { clients_[client] = user; }
  void leave(ClientId client);
  /// Null if its user has just been deleted.
  [[nodiscard]] const User* of(ClientId client) const;
  /// The client hears of each change to any user.
  void watch(ClientId client) { watchers_.insert(client); }

  const User& create(const wire::AddUserT& request);
  const User& alter(const wire::AlterUserT& request);
  const User& rotate(const wire::RotateTokenT& request);
  const User& change_rights(const wire::ChangeRightsT& request);
  void remove(const std::string& name);
  [[nodiscard]] wire::UserPageT page_after(const std::string& name) const;

  /// Ends the tokens whose time is over.
  void tick();

 private:
  const User& save(User user);
  const User& end_old_tokens(User user);
  void disconnect(UserId user);
  void tell_watchers(const KnownUser& user);

  UserTable table_;
  EventLoop& loop_;
  Rounds& rounds_;
  const User admin_{{{std::string{admin_name}}}, admin_id};
  std::map<std::string, User> by_name_;
  std::unordered_map<UserId, const User*> by_id_{{admin_id, &admin_}};
  std::unordered_map<ClientId, UserId> clients_;
  std::set<ClientId> watchers_;
};

}  // namespace runnel::broker
