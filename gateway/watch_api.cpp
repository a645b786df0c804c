// The metrics, the console, and what the console alone needs.
#include <boost/algorithm/string/replace.hpp>

#include "gateway/assets.h"
#include "gateway/services.h"

namespace runnel::gateway {
namespace {

void show_console(const Call& call) {
  const std::string nonce = random_secret();
  const std::string policy = fmt::format(
      "default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; connect-src 'self'; "
      "img-src data:; "
      "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
      nonce);
  call.exchange.respond({200,
                         "text/html; charset=utf-8",
                         boost::replace_all_copy(std::string{console_page()}, "{{nonce}}", nonce),
                         {{"Content-Security-Policy", policy}}});
}

void list_clients(Admin& admin, const Call& call) {
  boost::json::array clients;
  for (const ClientInfo& client : admin.stats().clients) {
    clients.push_back({{"id", client.id},
                       {"address", client.address},
                       {"access", client.access == Access::direct ? "direct" : "relayed"},
                       {"connected_at", format_time(client.connected_at)},
                       {"writers", client.writers},
                       {"subscriptions", client.subscriptions}});
  }
  call.answer(boost::json::object{{"clients", std::move(clients)}});
}

}  // namespace

void add_watch_routes(Routes& routes, Services& services) {
  routes.insert(routes.end(),
                {{"GET", "/console", Needs::page, show_console},
                 {"GET", "/metrics", Needs::token,
                  [&](const Call& call) {
                    call.exchange.respond({200, "text/plain; version=0.0.4; charset=utf-8",
                                           render_metrics(services)});
                  }},
                 {"GET", "/v1/clients", Needs::reading,
                  [&](const Call& call) { list_clients(services.clients.admin, call); }},
                 {"GET", "/v1/openapi.yaml", Needs::reading,
                  [](const Call& call) {
                    call.exchange.respond({200, "application/yaml", std::string{openapi_file()}});
                  }},
                 {"POST", "/v1/console-links", Needs::token, [&](const Call& call) {
                    call.answer(boost::json::object{{"link", services.guard.new_link(escape(
                                                                 call.exchange.header("Host")))}},
                                201);
                  }}});
}

}  // namespace runnel::gateway
