#pragma once

#include <runnel/user.h>

#include "stream/base/errors.h"

namespace runnel {

/// Whoever has the store's token.
inline constexpr std::string_view admin_name = "admin";

using On = Permission::On;

std::string_view format_right(Right right);
Right parse_right(std::string_view text);
/// "topic 'NAME'" or "group 'NAME'".
std::string format_subject(On on, std::string_view name);

bool is_user_name(std::string_view name);
/// Throws invalid_name.
void check_user_name(std::string_view name);

/// All that is kept of a token. It lets nobody in.
struct Verifier {
  std::string fingerprint;
  /// As SCRAM has them.
  std::string stored_key{};
  std::string server_key{};
  /// The epoch for a token that has not been replaced.
  Timestamp expires{};
};

/// A user, and the one place that says what it may do. Each require throws access_denied.
struct KnownUser : UserInfo {
  /// The current one is last.
  std::vector<Verifier> tokens;

  [[nodiscard]] const Verifier* find_token(std::string_view fingerprint) const;

  [[nodiscard]] bool is_admin() const { return name == admin_name; }
  [[nodiscard]] bool may(Right right, On on, std::string_view subject) const;
  /// Whether it has any right to it, and so may know of it.
  [[nodiscard]] bool sees(On on, std::string_view subject) const;
  /// Whether it may be shown text in which any topic may be named.
  [[nodiscard]] bool sees_all_topics() const;

  [[nodiscard]] bool may_monitor() const;

  void require(Right right, On on, std::string_view subject) const;
  void require_any(On on, std::string_view subject) const;
  void require_monitor() const;
  /// `deed` completes "the right to".
  void require_admin(std::string_view deed) const;
  [[nodiscard]] Error lacks(std::string_view deed) const;
};

}  // namespace runnel
