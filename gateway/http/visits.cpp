#include "gateway/http/visits.h"

namespace runnel::gateway {

Visit::Visit(Visitors& all, Exchange& exchange, Credential credential, Rule rule, std::string name)
    : Visitor{all, std::move(credential)},
      exchange_{exchange},
      rule_{rule},
      name_{std::move(name)} {
  if (!judge()) check();
  if (const auto objection = enter()) refuse(429, *objection);
  check();
  exchange_.count_bytes([this](std::size_t bytes) { spend(bytes); });
}

void Visit::on_change_of_user() {
  if (!refusal_ && !judge()) exchange_.waiter().cancel();
}

bool Visit::judge() {
  try {
    renew() ? rule_(user(), name_) : refuse(401, "wrong token");
  } catch (const Error& denial) {
    refuse(403, denial.what());
  }
  return !refusal_;
}

void Visit::refuse(unsigned status, const std::string& why) {
  refusal_.emplace(status, why);
  log_refusal(exchange_.peer(), why);
}

Async<async::Mutex::Lock> Visit::take_turn(Duration patience) {
  while (true) {
    co_await keep_pace(patience);
    async::Mutex::Lock lock = co_await lock_reading();
    if (delay() == Duration{}) co_return lock;
  }
}

Async<> Visit::keep_pace(Duration patience) {
  while (true) {
    check();
    const Duration rest = delay();
    if (rest == Duration{}) co_return;
    if (rest > patience) {
      refuse(429, fmt::format("user {} is over its limit of {} bytes a second for another {} s",
                              quote(user().name), user().max_bytes_per_second, rest / 1s));
      continue;
    }
    async::Waiter& waiter = exchange_.waiter();
    if (waiter.cancelled()) throw Refusal{503, "the server is stopping"};
    // The sleep is short, because the user's limit may be raised meanwhile.
    co_await waiter.sleep_for(std::min<Duration>(rest, 1s));
  }
}

}  // namespace runnel::gateway
