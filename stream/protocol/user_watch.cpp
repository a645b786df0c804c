#include "stream/protocol/user_watch.h"

#include "stream/protocol/credentials.h"
#include "stream/protocol/user_messages.h"

namespace runnel {

UserWatch::UserWatch(Channel& channel, std::function<void(const std::string&)> changed)
    : channel_{channel}, changed_{std::move(changed)} {
  learn_admin();
}

UserWatch::User UserWatch::find(const std::string& name) const {
  const auto found = users_.find(name);
  return found == users_.end() ? nullptr : found->second;
}

// The broker has let this channel in, so its token is the current one.
void UserWatch::learn_admin() {
  const std::string name{admin_name};
  users_[name] =
      std::make_shared<KnownUser>(KnownUser{{name}, {scram_verifier_of(channel_.options().token)}});
}

void UserWatch::learn(KnownUser user) {
  const std::string name = user.name;
  if (user.tokens.empty()) {
    users_.erase(name);
  } else {
    users_[name] = std::make_shared<KnownUser>(std::move(user));
  }
  changed_(name);
}

void UserWatch::look_up(const std::string& name, const std::function<void(const Result<>&)>& done) {
  const auto answered = [this, name, done](Result<wire::UserT> answer) {
    const bool is_told = answer || failed_with(answer, ErrorCode::unknown_user);
    if (is_told) learn(answer ? from_wire(answer.value()) : KnownUser{{name}});
    if (done) done(is_told ? Result<>{} : without_value(answer));
  };
  channel_.call<wire::UserT>(wire::DescribeUserT{.name = name, .watch = true}, answered);
}

void UserWatch::follow(const std::string& name, const std::function<void(const Result<>&)>& done) {
  look_up(followed_ = name, done);
}

void UserWatch::on_connected() {
  learn_admin();
  changed_(std::string{admin_name});
  for (const auto& [name, user] : users_) {
    if (!user->is_admin() && name != followed_) look_up(name);
  }
  if (!followed_.empty()) look_up(followed_);
}

void UserWatch::on_push(wire::Message& message) {
  if (const auto* user = message.AsUser()) learn(from_wire(*user));
}

}  // namespace runnel
