#include "gateway/http/visits.h"

namespace runnel::gateway {

Visitors::Visitors(Connection& connection) : connection_{connection} {
  users_ = std::make_shared<UserWatch>(connection, [this](const std::string& name) {
    const auto found = presences_.find(name);
    if (found == presences_.end()) return;
    for (Visit* const visit : found->second.visits) {
      if (!visit->refusal_ && !visit->judge()) visit->exchange_.waiter().cancel();
    }
    if (found->second.visits.empty() && !users_->find(name)) presences_.erase(found);
  });
  connection.observe(users_);
}

Async<> Visitors::look_up(const std::string& user) {
  if (user == admin_name || (connection_.connected() && users_->find(user))) co_return;
  const async::Completion<> known;
  users_->look_up(user,
                  [known](const MaybeError& failure) { failure ? known(*failure) : known(); });
  co_await known.result();
}

Credential Visitors::administrator() const {
  return {.fingerprint = users_->find(std::string{admin_name})->tokens.back().fingerprint};
}

Visit::Visit(Visitors& all, Exchange& exchange, Credential credential, Rule rule, std::string name)
    : all_{all},
      exchange_{exchange},
      credential_{std::move(credential)},
      rule_{rule},
      name_{std::move(name)} {
  if (!judge()) check();
  presence_ = &all_.presences_[credential_.user];
  if (user_->max_connections > 0 && presence_->visits.size() >= user_->max_connections) {
    refuse(429, fmt::format("user {} is at its limit of {} connections", quote(user_->name),
                            user_->max_connections));
    check();
  }
  presence_->visits.insert(this);
  exchange_.count_bytes([this](std::size_t bytes) {
    if (!has_a_pace()) return;
    presence_->pace.backlog(async::now(), user_->max_bytes_per_second);
    presence_->pace.spend(bytes);
  });
}

Visit::~Visit() {
  exchange_.count_bytes({});
  presence_->visits.erase(this);
}

bool Visit::judge() {
  const UserWatch::User current = all_.users_->find(credential_.user);
  if (!current || (!credential_.fingerprint.empty() &&
                   current->find_token(credential_.fingerprint) == nullptr)) {
    refuse(401, "wrong token");
    return false;
  }
  user_ = current;
  try {
    rule_(*user_, name_);
  } catch (const Error& denial) {
    refuse(403, denial.what());
  }
  return !refusal_;
}

void Visit::refuse(unsigned status, const std::string& why) {
  refusal_.emplace(status, why);
  all_.refusals.add(user_ ? user_->name : "", exchange_.peer(), "was refused: " + why);
}

Async<> Visit::keep_pace(Duration patience) {
  while (true) {
    check();
    const Duration delay = presence_->pace.delay(async::now(), user_->max_bytes_per_second);
    if (delay == Duration{}) co_return;
    if (delay > patience) {
      refuse(429, fmt::format("user {} is over its limit of {} bytes a second for another {} s",
                              quote(user_->name), user_->max_bytes_per_second, delay / 1s));
      continue;
    }
    async::Waiter& waiter = exchange_.waiter();
    if (waiter.cancelled()) throw Refusal{503, "the server is stopping"};
    // The limit may be raised meanwhile.
    co_await waiter.sleep_until(async::now() + std::min<Duration>(delay, 1s));
  }
}

}  // namespace runnel::gateway
