#include "tests/sim/user_keeper.h"

#include <runnel/pattern.h>

#include "stream/base/logging.h"
#include "stream/protocol/admin_messages.h"
#include "stream/protocol/user_messages.h"

namespace runnel::sim {
namespace {

constexpr std::uint64_t most_rotations = 4;

// All seeds share a few, since the key of each takes as long to make as a short seed to run.
std::string token_of(std::string_view user, std::uint64_t number = 0) {
  return fmt::format("runnel.{}.{:064}", user, number);
}

wire::ChangeRightsT change(std::string_view user, Right right, const RightScope& scope,
                           bool granted) {
  wire::ChangeRightsT request = grant_request(user, right, scope);
  if (!granted) request.revoked.swap(request.granted);
  return request;
}

}  // namespace

struct UserKeeper::Guest : Connection::Observer {
  Guest(Machine& machine, KnownTopic followed)
      : process{machine, token_of("guest")}, topic{std::move(followed)} {}

  void on_connected() override {
    wire::RegisterConsumerT request;
    request.start = std::make_unique<wire::LocateT>(wire::LocateT{.topic = topic.key});
    process.connection.call<wire::LocatedT>(std::move(request), [](const auto&) {});
    process.connection.tell(
        wire::wrap(wire::FetchT{.cursors = {wire::Cursor{0, 0, 1, wire::max_credit}}}));
  }
  void on_push(wire::Message& message) override {
    if (const auto* told = message.AsNotifications()) {
      for (const wire::Notification& item : told->items) heard_up_to = item.end_offset();
    }
  }

  ClientProcess process;
  KnownTopic topic;
  Offset heard_up_to = 0;
  /// The topic's end when the guest was known to have lost its right.
  std::optional<Offset> limit;
};

UserKeeper::UserKeeper(World& world) : world_{world} {
  bool made = ask(create_user_request("app", token_of("app"), {})) &&
              ask(create_user_request("guest", token_of("guest"), {}));
  for (const Right right : {Right::read, Right::write, Right::manage}) {
    made = made && ask(grant_request("app", right, {"*", "*"}));
  }
  // A subscriber that was direct, and so the administrator's, may come back relayed.
  for (const char* subscriber : {"group0", "group1"})
    made = made && ask(grant_request("app", Right::read, {.group = subscriber}));
  expect(made, "a broker that works does not make users");
  world_.machine.relayed_token = token_of("app");
  set_guests_right(true);
}

template <class Request>
bool UserKeeper::ask(Request request) {
  return world_.machine.request<wire::UserT>(std::move(request)).has_value();
}

void UserKeeper::do_something() {
  check_guest();
  // Each change may cost the user its connections.
  world_.excuse({ErrorCode::broker_unavailable, ErrorCode::evicted});
  switch (below(6)) {
    case 0:
      log(LogLevel::info, "taking away the right to write");
      world_.excuse({ErrorCode::access_denied, ErrorCode::closed});
      return void(ask(change("app", Right::write, {.topic = "*"}, false)));
    case 1:
      log(LogLevel::info, "limiting the rate");
      return void(ask(alter_user_request("app", {.max_bytes_per_second = 1 + below(20_KiB)})));
    case 2:
      log(LogLevel::info, "rotating a token");
      if (rotations_ == most_rotations) return;
      // The actors keep their first token, so it is another user's that runs out.
      ask(create_user_request("passer-by", token_of("passer-by"), {}));
      return void(ask(rotate_request("passer-by", token_of("passer-by", ++rotations_),
                                     std::chrono::milliseconds{below(2000)})));
    case 3:
      if (const std::vector<History*> living = world_.living_topics(); !living.empty())
        let_guest_follow(*living[below(living.size())]);
      return set_guests_right(false);
    default:
      return set_guests_right(one_in(2));
  }
}

void UserKeeper::let_guest_follow(const History& topic) {
  if (guest_) world_.machine.kill(*guest_->process.life);
  guest_ = std::make_shared<Guest>(world_.machine, topic.topic);
  guest_->process.connection.observe(guest_);
  guest_->process.connection.open();
  world_.machine.run_for(up_to(100ms));
}

void UserKeeper::set_guests_right(bool granted) {
  log(LogLevel::info, "the guest may read: {}", granted);
  if (guest_ && granted) guest_->limit.reset();
  const bool is_done = ask(change("guest", Right::read, {.topic = guests_pattern_}, granted));
  const Holds wanted = granted ? Holds::yes : Holds::no;
  guest_holds_ = is_done ? wanted : Holds::perhaps;
  if (guest_holds_ != Holds::no || !guest_ || guest_->limit) return;
  auto state =
      world_.machine.request<wire::TopicStateT>(describe_topic_request(guest_->topic.info.name));
  if (state && state.value().key == guest_->topic.key) guest_->limit = state.value().end_offsets[0];
}

void UserKeeper::check_guest() {
  if (!guest_) return;
  const bool may_ever = topic_matches(guests_pattern_, guest_->topic.info.name);
  if (guest_->limit && guest_->heard_up_to > 0) rare_path<"simulation: a guest loses its right">();
  expect(guest_->heard_up_to <= (may_ever ? guest_->limit.value_or(UINT64_MAX) : 0),
         "a user was told of records that it has no right to");
}

void UserKeeper::settle() {
  expect(ask(change("app", Right::write, {.topic = "*"}, true)) &&
             ask(alter_user_request("app", {.max_bytes_per_second = 0})),
         "a healed broker does not change users");
  world_.end_excuses();
  check_guest();
  if (guest_holds_ == Holds::perhaps) set_guests_right(one_in(2));
  ClientProcess visitor{world_.machine, token_of("guest")};
  for (const History* topic : world_.living_topics()) {
    const std::string& name = topic->topic.info.name;
    const auto answer =
        world_.machine.request<wire::TopicStateT>(visitor, describe_topic_request(name));
    const bool is_denied = failed_with(answer, ErrorCode::access_denied);
    expect(is_denied != (guest_holds_ == Holds::yes && topic_matches(guests_pattern_, name)),
           "a change of rights was lost: the guest {} topic {}", is_denied ? "lacks" : "has", name);
  }
  world_.machine.kill(*visitor.life);
}

}  // namespace runnel::sim
