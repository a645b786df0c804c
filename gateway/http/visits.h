#pragma once

#include <set>

#include "gateway/http/exchange.h"
#include "stream/io/audit_log.h"
#include "stream/protocol/user_watch.h"

namespace runnel::gateway {

/// Whom a request says that it is from.
struct Credential {
  std::string user{admin_name};
  /// Of its token. Empty for a caller that needs none.
  std::string fingerprint{};
};

/// Throws access_denied unless the user may make this request. `name` is the one in its path.
using Rule = void (*)(const KnownUser& user, const std::string& name);
/// For a route that asks the broker for everything in its caller's name, or needs no right.
inline void left_to_the_broker(const KnownUser& /*user*/, const std::string& /*name*/) {}
template <Right Needed>
void on_topic(const KnownUser& user, const std::string& name) {
  user.require(Needed, On::topic, name);
}
inline void to_monitor(const KnownUser& user, const std::string& /*name*/) {
  user.require_monitor();
}

class Visit;

/// The users who call, and their requests under way. It is used on the connection's loop.
class Visitors {
 public:
  explicit Visitors(Connection& connection);

  /// Finds out about a user that it does not know yet, or may know wrongly.
  Async<> look_up(const std::string& user);
  /// The credential of the store's current token.
  [[nodiscard]] Credential administrator() const;

 private:
  friend class Visit;
  struct Presence {
    std::set<Visit*> visits;
    Pace pace;
  };

  Connection& connection_;
  std::shared_ptr<UserWatch> users_;
  std::map<std::string, Presence> presences_;

 public:
  AuditLog refusals{connection_.loop(), LogLevel::warning};
};

/// One request of one user. If the user loses its token or its right meanwhile, the request's
/// waits are cancelled, and check() throws.
class Visit {
 public:
  /// Throws Refusal unless the user may begin.
  Visit(Visitors& all, Exchange& exchange, Credential credential, Rule rule, std::string name);
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit();

  [[nodiscard]] const KnownUser& user() const { return *user_; }
  [[nodiscard]] const Credential& credential() const { return credential_; }
  void check() const {
    if (refusal_) throw Refusal{*refusal_};
  }
  /// Until the user is within its bytes a second. Throws Refusal if that is further off than
  /// `patience`. Call it with no share of the memory in hand, which others would wait for.
  Async<> keep_pace(Duration patience);
  [[nodiscard]] bool has_a_pace() const { return user_->max_bytes_per_second > 0; }

 private:
  friend class Visitors;
  /// Returns whether it may go on.
  bool judge();
  void refuse(unsigned status, const std::string& why);

  Visitors& all_;
  Exchange& exchange_;
  const Credential credential_;
  const Rule rule_;
  const std::string name_;
  UserWatch::User user_;
  Visitors::Presence* presence_ = nullptr;
  std::optional<Refusal> refusal_;
};

}  // namespace runnel::gateway
