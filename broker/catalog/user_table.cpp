#include "broker/catalog/user_table.h"

namespace runnel::broker {

std::vector<User> UserTable::all() const {
  auto users =
      catalog_.query("SELECT * FROM users")
          .all<User>(&User::id, &User::name, &User::max_connections, &User::max_bytes_per_second);
  for (User& user : users) {
    Query tokens = catalog_.query(
        "SELECT fingerprint, stored_key, server_key, expires FROM tokens WHERE user = ? ORDER BY "
        "place",
        user.id);
    user.tokens = tokens.all<Verifier>(&Verifier::fingerprint, &Verifier::stored_key,
                                       &Verifier::server_key, &Verifier::expires);
    Query rights = catalog_.query(
        "SELECT kind, on_group, pattern FROM permissions WHERE user = ? ORDER BY place", user.id);
    user.permissions =
        rights.all<Permission>(&Permission::right, &Permission::on, &Permission::pattern);
  }
  return users;
}

void UserTable::save(const User& user) const {
  remove(user.id);
  catalog_.write("INSERT INTO users VALUES (?, ?, ?, ?)", user.id, user.name, user.max_connections,
                 user.max_bytes_per_second);
  for (int place = 0; const Verifier& token : user.tokens) {
    catalog_.write("INSERT INTO tokens VALUES (?, ?, ?, ?, ?, ?)", user.id, place++,
                   token.fingerprint, as_blob(token.stored_key), as_blob(token.server_key),
                   token.expires);
  }
  for (int place = 0; const auto& [right, on, pattern] : user.permissions)
    catalog_.write("INSERT INTO permissions VALUES (?, ?, ?, ?, ?)", user.id, place++, right, on,
                   pattern);
}

void UserTable::remove(UserId user) const {
  catalog_.write("DELETE FROM users WHERE id = ?", user);
  catalog_.write("DELETE FROM tokens WHERE user = ?", user);
  catalog_.write("DELETE FROM permissions WHERE user = ?", user);
}

}  // namespace runnel::broker
