#pragma once

#include <deque>
#include <mutex>

#include "gateway/http/exchange.h"
#include "stream/base/errors.h"
#include "stream/protocol/credentials.h"

namespace runnel::gateway {

/// What a route asks of its caller.
enum class Needs : std::uint8_t {
  /// Nothing on loopback, and the token beyond it.
  locality,
  /// The token, or a caller on loopback that could read it anyway: the broker's user, or root.
  own_user,
  /// The token or a browser's cookie. Other ports of the host get that cookie too, so it opens only
  /// the empty page.
  page,
  /// The token or a browser's key.
  reading,
  token,
};

/// Decides who gets in. Any thread may call it.
class Guard {
 public:
  Guard(std::string token, bool loopback, bool tls)
      : token_{std::move(token)}, loopback_{loopback}, tls_{tls} {}

  /// Throws Refusal for what a browser says that its user did not ask for.
  static void check_browser(const Exchange& exchange);
  void check_rights(const Exchange& exchange, Needs needs) const;

  /// A link for a browser that reaches this server as `host`.
  std::string new_link(std::string_view host);
  /// One for a browser that reaches it the way that this request did.
  std::string new_link(const Exchange& exchange);
  /// Uses up a link's code, and sends the browser on with its cookie and key.
  Response sign_in(const Exchange& exchange, std::string_view code);

 private:
  [[nodiscard]] bool reached_by_tls(const Exchange& exchange) const;
  void check_origin(const Exchange& exchange) const;
  std::string link_to(bool tls, std::string_view host);

  const std::string token_;
  const bool loopback_;
  const bool tls_;
  const std::string cookie_ = fmt::format("runnel-{:x}={}", random_id(), random_secret());
  const std::string key_ = random_secret();
  std::mutex mutex_;
  std::deque<std::string> codes_;
};

}  // namespace runnel::gateway
