#include "gateway/net/visitors.h"

#include "stream/protocol/credentials.h"

namespace runnel::gateway {

ClientOptions gateway_options(ClientOptions options, std::string_view kind) {
  if (options.token.empty() && options.token_file.empty())
    throw make_error(ErrorCode::invalid_argument, "the {} gateway needs the broker's token", kind);
  if (user_of_token(options.token.empty() ? given_token(options.token_file) : options.token) !=
      admin_name)
    throw make_error(ErrorCode::invalid_argument,
                     "the {} gateway needs the store's token, not a user's", kind);
  // A gateway's clients retry by themselves, so a quick error serves them better than a long wait
  // for the broker.
  options.reconnect_timeout = 2s;
  options.name = fmt::format("{} gateway", kind);
  return options;
}

Visitors::Visitors(Connection& connection) : connection_{connection} {
  users_ = std::make_shared<UserWatch>(connection, [this](const std::string& name) {
    const auto found = presences_.find(name);
    if (found == presences_.end()) return;
    for (Visitor* const visitor : found->second.visitors) visitor->on_change_of_user();
    if (found->second.visitors.empty() && !users_->find(name)) presences_.erase(found);
  });
  connection.observe(users_);
}

Async<UserWatch::User> Visitors::look_up(const std::string& user) {
  if (user != admin_name && (!connection_.connected() || !users_->find(user))) {
    const async::Completion<> known;
    users_->look_up(user, known);
    co_await known.result();
  }
  co_return users_->find(user);
}

Credential Visitors::administrator() const {
  return {.fingerprint = users_->find(std::string{admin_name})->tokens.back().fingerprint};
}

Visitor::~Visitor() {
  if (place_) presence_->visitors.erase(*place_);
}

bool Visitor::renew() {
  const UserWatch::User current = all_.users_->find(credential_.user);
  if (!current ||
      (!credential_.fingerprint.empty() && current->find_token(credential_.fingerprint) == nullptr))
    return false;
  user_ = current;
  return true;
}

std::optional<std::string> Visitor::enter() {
  presence_ = &all_.presences_[credential_.user];
  if (user_->max_connections > 0 && presence_->visitors.size() >= user_->max_connections) {
    return fmt::format("user {} is at its limit of {} connections", quote(user_->name),
                       user_->max_connections);
  }
  place_ = presence_->visitors.insert(presence_->visitors.end(), this);
  return std::nullopt;
}

void Visitor::spend(std::size_t bytes) {
  if (!has_a_pace()) return;
  const std::size_t covered = std::min(bytes, spent_ahead_);
  spent_ahead_ -= covered;
  presence_->pace.backlog(loop().now(), user_->max_bytes_per_second);
  presence_->pace.spend(bytes - covered);
}

void Visitor::spend_ahead(std::size_t bytes) {
  spent_ahead_ = 0;
  spend(bytes);
  spent_ahead_ = bytes;
}

void Visitor::log_refusal(std::string_view address, std::string_view why) {
  all_.log_refusal(user_ ? user_->name : "", address, why);
}

}  // namespace runnel::gateway
