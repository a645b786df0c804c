#include "stream/base/rights.h"

#include <runnel/pattern.h>

#include <algorithm>
#include <array>

#include "stream/base/names.h"

namespace runnel {
namespace {

constexpr std::array<std::string_view, 4> right_names{"read", "write", "manage", "monitor"};
constexpr std::size_t max_user_name_bytes = 64;

// It has the name of the queue's topic, and whoever holds it can stop the queue.
bool is_group_of_a_queue(On on, std::string_view subject) {
  return on == On::group && subject.starts_with(queue_prefix);
}

}  // namespace

std::string_view format_right(Right right) { return right_names.at(raw(right)); }

Right parse_right(std::string_view text) {
  for (const Right right : {Right::read, Right::write, Right::manage, Right::monitor}) {
    if (format_right(right) == text) return right;
  }
  throw make_error(ErrorCode::invalid_argument,
                   "{} is not a right: use read, write, manage or monitor", quote(text));
}

std::string format_subject(On on, std::string_view name) {
  return (on == On::topic ? "topic " : "group ") + quote(name);
}

// A token holds the name, and HTTP and SASL must both carry that unchanged.
bool is_user_name(std::string_view name) {
  constexpr std::string_view allowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
  return !name.empty() && name.size() <= max_user_name_bytes && !name.starts_with('.') &&
         name.find_first_not_of(allowed) == std::string_view::npos;
}

// The text stays out of the message, in case it is a token by mistake.
void check_user_name(std::string_view name) {
  if (!is_user_name(name)) {
    throw Error{ErrorCode::invalid_name,
                "a user's name has 1 to 64 ASCII letters, digits, '.', '_' or '-', and does not "
                "start with '.'"};
  }
}

const Verifier* KnownUser::find_token(std::string_view fingerprint) const {
  const auto found = std::ranges::find(tokens, fingerprint, &Verifier::fingerprint);
  return found == tokens.end() ? nullptr : &*found;
}

bool KnownUser::may(Right right, On on, std::string_view subject) const {
  if (is_group_of_a_queue(on, subject)) {
    right = Right::manage;
    on = On::topic;
  }
  return is_admin() || std::ranges::any_of(permissions, [&](const Permission& held) {
           return held.right == right && held.on == on && topic_matches(held.pattern, subject);
         });
}

bool KnownUser::sees(On on, std::string_view subject) const {
  if (is_group_of_a_queue(on, subject)) on = On::topic;
  return is_admin() || std::ranges::any_of(permissions, [&](const Permission& held) {
           return held.on == on && topic_matches(held.pattern, subject);
         });
}

void KnownUser::require(Right right, On on, std::string_view subject) const {
  if (is_group_of_a_queue(on, subject)) {
    right = Right::manage;
    on = On::topic;
  }
  if (!may(right, on, subject))
    throw lacks(fmt::format("{} {}", format_right(right), format_subject(on, subject)));
}

void KnownUser::require_any(On on, std::string_view subject) const {
  if (!sees(on, subject))
    throw lacks("read, write, manage or monitor " + format_subject(on, subject));
}

bool KnownUser::sees_all_topics() const {
  return is_admin() || std::ranges::any_of(permissions, [](const Permission& held) {
           return held.on == On::topic && held.pattern == "*";
         });
}

bool KnownUser::may_monitor() const {
  return is_admin() || std::ranges::count(permissions, Right::monitor, &Permission::right) > 0;
}

void KnownUser::require_monitor() const {
  if (!may_monitor()) throw lacks("monitor the broker");
}

void KnownUser::require_admin(std::string_view deed) const {
  if (!is_admin()) throw lacks(fmt::format("{}, which only {} has", deed, admin_name));
}

Error KnownUser::lacks(std::string_view deed) const {
  return make_error(ErrorCode::access_denied, "user {} lacks the right to {}", quote(name), deed);
}

}  // namespace runnel
