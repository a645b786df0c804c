#pragma once

#include <list>

#include "async/waiting.h"
#include "stream/io/audit_log.h"
#include "stream/protocol/connection.h"
#include "stream/protocol/user_watch.h"

namespace runnel::gateway {

/// The user that a client claims to be.
struct Credential {
  std::string user{admin_name};
  /// The fingerprint of its token. Empty for a client that needs none.
  std::string fingerprint{};
};

/// Returns the options for a gateway's connection to the broker. A gateway acts for other users, so
/// this throws unless they name the store's token. `kind` names the gateway.
ClientOptions gateway_options(ClientOptions options, std::string_view kind);

class Visitor;

/// The users who call one gateway. It is used on the connection's loop.
class Visitors {
 public:
  explicit Visitors(Connection& connection);

  /// Asks the broker about a user that is not known yet, or whose copy may be stale. Returns null
  /// if there is no such user.
  Async<UserWatch::User> look_up(const std::string& user);
  /// The credential of the store's current token.
  [[nodiscard]] Credential administrator() const;
  /// `user` is empty for a client that has not signed in.
  void log_refusal(const std::string& user, std::string_view address, std::string_view why) {
    refusals_.add(user, address, fmt::format("was refused: {}", why));
  }

 private:
  friend class Visitor;
  struct Presence {
    std::list<Visitor*> visitors;
    Pace pace;
    async::Mutex reading;
  };

  Connection& connection_;
  std::shared_ptr<UserWatch> users_;
  std::map<std::string, Presence> presences_;
  AuditLog refusals_{connection_.loop(), LogLevel::warning};
};

/// One connection or request of a user, which counts towards that user's limits.
class Visitor {
 public:
  Visitor(Visitors& all, Credential credential) : all_{all}, credential_{std::move(credential)} {}
  Visitor(const Visitor&) = delete;
  Visitor& operator=(const Visitor&) = delete;
  virtual ~Visitor();

  [[nodiscard]] EventLoop& loop() const { return all_.connection_.loop(); }
  [[nodiscard]] const KnownUser& user() const { return *user_; }
  [[nodiscard]] const Credential& credential() const { return credential_; }

  [[nodiscard]] bool has_a_pace() const { return user_->max_bytes_per_second > 0; }
  void spend(std::size_t bytes);
  /// Charges bytes now that spend() will be told of later, and will then not charge again.
  void spend_ahead(std::size_t bytes);
  /// How long until the user is within its bytes a second.
  Duration delay() { return presence_->pace.delay(loop().now(), user_->max_bytes_per_second); }
  /// A visitor holds this lock while it reads, because it does not know yet how many bytes to
  /// charge to the user.
  Async<async::Mutex::Lock> lock_reading() { return presence_->reading.lock(); }

 protected:
  /// Takes a fresh copy of the user. Returns false if the credential is no longer valid.
  bool renew();
  /// Counts the visitor towards its user's connections, or returns why there is no room. Call it
  /// once, after renew().
  std::optional<std::string> enter();
  void log_refusal(std::string_view address, std::string_view why);

 private:
  friend class Visitors;
  virtual void on_change_of_user() = 0;

  Visitors& all_;
  const Credential credential_;
  UserWatch::User user_;
  Visitors::Presence* presence_ = nullptr;
  /// Its entry in the presence, once it has been let in.
  std::optional<std::list<Visitor*>::iterator> place_;
  std::size_t spent_ahead_ = 0;
};

}  // namespace runnel::gateway
