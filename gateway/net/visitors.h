#pragma once

#include <list>

#include "async/waiting.h"
#include "stream/io/audit_log.h"
#include "stream/protocol/connection.h"
#include "stream/protocol/user_watch.h"

namespace runnel::gateway {

/// Whom a caller says that it is.
struct Credential {
  std::string user{admin_name};
  /// Of its token. Empty for a caller that needs none.
  std::string fingerprint{};
};

/// The gateway acts for its callers, so these must name the store's token. `kind` is for the error.
ClientOptions gateway_options(ClientOptions options, std::string_view kind);

class Visitor;

/// The users who call one gateway. It is used on the connection's loop.
class Visitors {
 public:
  explicit Visitors(Connection& connection);

  /// Finds out about a user that it does not know yet, or may know wrongly. Null if there is none.
  Async<UserWatch::User> look_up(const std::string& user);
  /// The credential of the store's current token.
  [[nodiscard]] Credential administrator() const;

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

 public:
  AuditLog refusals{connection_.loop(), LogLevel::warning};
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
  /// For bytes that spend() will be told of later.
  void spend_ahead(std::size_t bytes);
  /// How long until the user is within its bytes a second.
  Duration delay() { return presence_->pace.delay(loop().now(), user_->max_bytes_per_second); }
  /// Held while one of the user's visitors reads, and does not know yet how much that will be.
  Async<async::Mutex::Lock> lock_reading() { return presence_->reading.lock(); }

 protected:
  /// Takes on the user as it is now. Returns false if the credential is not valid.
  bool renew();
  /// Call it once, after renew(). Returns why there is no room, if that is so.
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
