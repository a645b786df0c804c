#pragma once

#include "stream/base/rights.h"
#include "stream/protocol/channel.h"

namespace runnel {

/// A gateway's copy of the users that it has met, which the broker keeps up to date. It is used on
/// the channel's loop, whose last task it must outlive.
class UserWatch final : public Channel::Observer {
 public:
  using User = std::shared_ptr<const KnownUser>;
  /// `changed` gets the name of each user that may have changed.
  UserWatch(Channel& channel, std::function<void(const std::string&)> changed);

  /// Null if there is no such user, or it has not been looked up.
  [[nodiscard]] User find(const std::string& name) const;
  /// That there is no such user is no failure.
  void look_up(const std::string& name, const std::function<void(const Result<>&)>& done = {});
  /// Looks it up now, and after each reconnect, also while it does not exist.
  void follow(const std::string& name, const std::function<void(const Result<>&)>& done);

  void on_connected() override;
  void on_push(wire::Message& message) override;

 private:
  void learn(KnownUser user);
  void learn_admin();

  Channel& channel_;
  std::function<void(const std::string&)> changed_;
  std::map<std::string, User> users_;
  std::string followed_;
};

}  // namespace runnel
