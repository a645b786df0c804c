#pragma once

#include <mutex>

#include "stream/base/logging.h"
#include "stream/client.h"
#include "stream/io/pace.h"
#include "stream/protocol/user_watch.h"

namespace runnel::gateway {

/// Holds datagrams to the rights and the rate of one user, as those are at each moment.
class SenderRights {
 public:
  /// Holds the senders to the user of this name from now on. This object must outlive the client's
  /// last task.
  void follow(Client& client, const std::string& name) {
    check_user_name(name);
    client.loop().await<void>([this, &client, name](const auto& done) {
      watch_ = std::make_shared<UserWatch>(client.connection(), [this, name](const auto&) {
        const std::lock_guard lock{mutex_};
        const UserWatch::User known = watch_->find(name);
        if (!known && (!user_ || !user_->tokens.empty()))
          log(LogLevel::warning, "there is no user {}, so all datagrams are refused", quote(name));
        user_ = known ? known : std::make_shared<KnownUser>(KnownUser{{name}});
      });
      client.connection().observe(watch_);
      watch_->follow(name, done);
    });
  }

  /// Why the datagram is refused, if it is.
  std::optional<Error> objection(std::string_view topic, std::size_t bytes) {
    const std::lock_guard lock{mutex_};
    if (!user_) return std::nullopt;
    if (!user_->may(Right::write, On::topic, topic))
      return user_->lacks("write " + format_subject(On::topic, topic));
    if (pace_.backlog(std::chrono::steady_clock::now(), user_->max_bytes_per_second) > 1s) {
      return make_error(ErrorCode::limit_exceeded, "user {} is over its limit of {} bytes a second",
                        quote(user_->name), user_->max_bytes_per_second);
    }
    pace_.spend(bytes);
    return std::nullopt;
  }

 private:
  std::shared_ptr<UserWatch> watch_;
  std::mutex mutex_;
  /// Null if the gateway was given no user.
  UserWatch::User user_;
  Pace pace_;
};

}  // namespace runnel::gateway
