#include "gateway/http/guard.h"

#include <unistd.h>

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>

#include "stream/base/address.h"
#include "stream/protocol/console_link.h"

namespace runnel::gateway {
namespace {

constexpr std::size_t max_unused_links_per_user = 100;
constexpr std::size_t max_keys_per_user = 100;
constexpr std::string_view key_prefix = "console.";

std::string lower(std::string_view text) {
  return boost::to_lower_copy(std::string{text}, std::locale::classic());
}

bool names_loopback(std::string_view host) {
  const bool bracketed = host.starts_with('[');
  host.remove_prefix(bracketed ? 1 : 0);
  return Address{std::string{host.substr(0, host.find(bracketed ? ']' : ':'))}}.is_loopback();
}

std::string_view bearer_of(const Exchange& exchange) {
  constexpr std::string_view prefix = "bearer ";
  const std::string_view value = exchange.header("Authorization");
  return lower(value.substr(0, prefix.size())) == prefix ? value.substr(prefix.size()) : "";
}

std::string_view scheme(bool tls) { return tls ? "https" : "http"; }

Refusal foreign_page() { return {403, "requests from other web pages are refused"}; }

/// A chain of proxies makes a list, whose first entry is the browser's.
std::string_view first_in(std::string_view list) { return list.substr(0, list.find(',')); }

void check_own_user(const Exchange& exchange) {
  const auto refusal = [](std::string_view why) {
    return Refusal{401, fmt::format("{}: send a token as 'Authorization: Bearer TOKEN'", why)};
  };
  // A request through a proxy is someone else's, so the account that the proxy runs as proves
  // nothing.
  for (const std::string_view name : {"Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host",
                                      "X-Forwarded-Proto", "X-Real-IP"}) {
    if (!exchange.header(name).empty()) throw refusal("this request came through a proxy");
  }
  const std::optional<uid_t> user = exchange.local_user();
  if (!user) throw refusal("the kernel does not say which user is calling");
  if (*user != 0 && *user != ::geteuid())
    throw refusal("the caller is neither the broker's user nor root");
}

}  // namespace

void Guard::check_browser(const Exchange& exchange) {
  const std::string_view site = exchange.header("Sec-Fetch-Site");
  if (!site.empty() && site != "same-origin" && site != "none") throw foreign_page();
  // A browser's prefetch would take a queue's item, or use up a sign-in link, without its user's
  // asking.
  if (!exchange.header("Sec-Purpose").empty()) throw Refusal{403, "prefetching is refused"};
}

// This is checked only for a request that shows no token or key. A foreign page has none to send,
// so the others need no check. They could not have one either, since behind a proxy this server
// does not know its own name.
void Guard::check_origin(const Exchange& exchange) const {
  const std::string host = lower(exchange.header("Host"));
  // A foreign name that resolves to loopback would make its pages count as this server's own.
  if (!host.empty() && !names_loopback(host))
    throw Refusal{403, "without the token, the Host header must name a loopback address"};
  const std::string own = fmt::format("{}://{}", scheme(tls_), host);
  const std::string origin = lower(exchange.header("Origin"));
  const std::string referrer = lower(exchange.header("Referer"));
  if ((!origin.empty() && origin != own) || (!referrer.empty() && !referrer.starts_with(own + '/')))
    throw foreign_page();
}

std::string Guard::new_key(const Credential& holder) {
  std::deque<std::string>& own = keys_by_user_[holder.user];
  if (own.size() == max_keys_per_user) {
    holders_.erase(own.front());
    own.pop_front();
  }
  std::string key = std::string{key_prefix} + random_secret();
  holders_[own.emplace_back(fingerprint_of(key))] = holder;
  return key;
}

void Guard::sign_out(const Exchange& exchange) {
  if (const auto ended = holders_.extract(fingerprint_of(bearer_of(exchange))))
    std::erase(keys_by_user_[ended.mapped().user], ended.key());
}

Credential Guard::identify(const Exchange& exchange, Needs needs,
                           const Credential& administrator) const {
  const std::string_view bearer = bearer_of(exchange);
  Credential shown{std::string{user_of_token(bearer)}, fingerprint_of(bearer)};
  if (shown.user != admin_name || shown.fingerprint == administrator.fingerprint) return shown;
  if (loopback_ && (needs == Needs::locality || needs == Needs::own_user)) {
    if (needs == Needs::own_user) check_own_user(exchange);
    check_origin(exchange);
    return {};
  }
  if (needs == Needs::reading && holders_.contains(shown.fingerprint))
    return holders_.at(shown.fingerprint);
  throw Refusal{401,
                bearer.empty() ? "send a token as 'Authorization: Bearer TOKEN'" : "wrong token"};
}

bool Guard::has_cookie(const Exchange& exchange) const {
  const std::string_view cookies = exchange.header("Cookie");
  const std::size_t start = cookies.find(cookie_.substr(0, cookie_.find('=')));
  return start != std::string_view::npos &&
         same_proof(cookies.substr(start, cookie_.size()), cookie_);
}

bool Guard::reached_by_tls(const Exchange& exchange) const {
  const std::string_view forwarded = first_in(exchange.header("X-Forwarded-Proto"));
  return forwarded.empty() ? tls_ : lower(forwarded) == "https";
}

std::string Guard::new_link(std::string_view host, const Credential& holder) {
  return link_to(tls_, host, holder);
}

std::string Guard::new_link(const Exchange& exchange, const Credential& holder) {
  const std::string_view forwarded = first_in(exchange.header("X-Forwarded-Host"));
  return link_to(reached_by_tls(exchange),
                 escape(forwarded.empty() ? exchange.header("Host") : forwarded), holder);
}

std::string Guard::link_to(bool tls, std::string_view host, const Credential& holder) {
  const std::string code = random_secret();
  expect_code(code, holder);
  return sign_in_link(tls, host, code);
}

void Guard::expect_code(std::string code, const Credential& holder) {
  const auto is_own = [&](const auto& unused) { return unused.second.user == holder.user; };
  if (std::ranges::count_if(codes_, is_own) == max_unused_links_per_user)
    codes_.erase(std::ranges::find_if(codes_, is_own));
  codes_.emplace_back(std::move(code), holder);
}

Response Guard::sign_in(const Exchange& exchange, std::string_view code) {
  const auto found = std::ranges::find_if(
      codes_, [&](const auto& unused) { return same_proof(unused.first, code); });
  if (found == codes_.end())
    throw Refusal{401,
                  "this link has been used or is out of date: get a new one from 'runnel console'"};
  const std::string key = new_key(found->second);
  codes_.erase(found);
  return {.status = 303,
          .headers = {{"Location", "/console#" + key},
                      {"Set-Cookie", cookie_ + "; Path=/console; HttpOnly; SameSite=Strict" +
                                         (reached_by_tls(exchange) ? "; Secure" : "")}}};
}

}  // namespace runnel::gateway
