#pragma once

#include <deque>
#include <map>

#include "gateway/http/visits.h"
#include "stream/protocol/credentials.h"

namespace runnel::gateway {

/// How a route's caller must show who it is.
enum class Needs : std::uint8_t {
  /// Nothing on loopback, and a token beyond it.
  locality,
  /// A token, or a caller on loopback that could read the store's anyway: the broker's user, or
  /// root.
  own_user,
  /// The console's empty page. Its status is 401 without a token or a browser's cookie.
  page,
  /// A token or a browser's key.
  reading,
  token,
};

/// Finds out whom a request is from.
class Guard {
 public:
  Guard(bool loopback, bool tls) : loopback_{loopback}, tls_{tls} {}

  /// Throws Refusal if a browser marks the request as one that its user did not ask for.
  static void check_browser(const Exchange& exchange);
  /// Throws Refusal if the request shows no credential that the route accepts. It does not check
  /// whether a token is valid.
  [[nodiscard]] Credential identify(const Exchange& exchange, Needs needs,
                                    const Credential& administrator) const;

  [[nodiscard]] bool has_cookie(const Exchange& exchange) const;

  /// A link for a browser that reaches this server as `host`. The browser may then look at what
  /// `holder` may, for as long as its token lasts.
  std::string new_link(std::string_view host, const Credential& holder);
  /// The same, for a browser that reaches this server as this request did.
  std::string new_link(const Exchange& exchange, const Credential& holder);
  /// Accepts the code of a link that the broker has made.
  void expect_code(std::string code, const Credential& holder);
  /// Uses up a link's code, and sends the browser on with its cookie and key.
  Response sign_in(const Exchange& exchange, std::string_view code);
  /// Ends the key that the request shows.
  void sign_out(const Exchange& exchange);

 private:
  [[nodiscard]] bool reached_by_tls(const Exchange& exchange) const;
  void check_origin(const Exchange& exchange) const;
  std::string link_to(bool tls, std::string_view host, const Credential& holder);
  std::string new_key(const Credential& holder);

  const bool loopback_;
  const bool tls_;
  const std::string cookie_ = fmt::format("runnel-{:x}={}", random_id(), random_secret());
  /// By the fingerprints of the browsers' keys.
  std::map<std::string, Credential> holders_;
  /// Those fingerprints, oldest first.
  std::map<std::string, std::deque<std::string>> keys_by_user_;
  /// The codes of the links that are not used yet, oldest first.
  std::deque<std::pair<std::string, Credential>> codes_;
};

}  // namespace runnel::gateway
