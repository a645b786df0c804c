#include <runnel/http_gateway.h>

#include <boost/url/parse.hpp>
#include <variant>

#include "gateway/http/changes.h"
#include "gateway/http/connection.h"
#include "gateway/http/console_offer.h"
#include "gateway/http/services.h"
#include "gateway/net/listener.h"
#include "stream/base/logging.h"
#include "stream/client.h"
#include "stream/os/tcp_acceptor.h"

namespace runnel {
namespace gateway {
namespace {

unsigned status_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_argument:
    case ErrorCode::invalid_name:
    case ErrorCode::out_of_range:
      return 400;
    case ErrorCode::access_denied:
      return 403;
    case ErrorCode::unknown_user:
    case ErrorCode::unknown_topic:
    case ErrorCode::unknown_group:
    case ErrorCode::topic_deleted:
      return 404;
    case ErrorCode::conflict:
    case ErrorCode::item_done:
    case ErrorCode::fenced:
      return 409;
    case ErrorCode::record_too_large:
      return 413;
    case ErrorCode::limit_exceeded:
      return 429;
    case ErrorCode::disk_full:
      return 507;
    case ErrorCode::damaged:
    case ErrorCode::internal:
      return 500;
    default:
      return 503;
  }
}

// A status below 500 promises that nothing was stored, so an unknown outcome becomes 503. A deleted
// topic is the exception, since whatever went into it is gone too.
unsigned status_of(const Error& error) {
  const unsigned status = status_of(error.code());
  const bool may_take_effect =
      error.outcome() == Outcome::unknown && error.code() != ErrorCode::topic_deleted;
  return may_take_effect && status < 500 ? 503 : status;
}

/// Sets `name` to the level that stands for {}.
bool fits(std::string_view path, const std::vector<std::string>& levels, std::string& name) {
  if (path == "/") return levels.empty();
  for (const std::string& level : levels) {
    if (path.empty()) return false;
    const std::string_view wanted = path.substr(1, path.find('/', 1) - 1);
    path.remove_prefix(wanted.size() + 1);
    if (wanted == "{}") {
      name = level;
    } else if (wanted != level) {
      return false;
    }
  }
  return path.empty();
}

Routes all_routes() {
  Routes routes;
  for (const Routes& part :
       {simple_routes(), topic_routes(), group_routes(), publishing_routes(), record_routes(),
        queue_routes(), user_routes(), watch_routes(), console_routes()})
    routes.insert(routes.end(), part.begin(), part.end());
  return routes;
}

/// Fills in the call's name and query. Returns its route, or else the answer that it gets at once.
std::variant<const Route*, Response> find_route(const Routes& routes, Call& call) {
  const Exchange& exchange = call.exchange;
  const auto url = boost::urls::parse_origin_form(exchange.target());
  if (!url) throw Refusal{400, "the path is not valid: percent-encode names"};
  const auto segments = url->segments();
  const std::vector<std::string> levels(segments.begin(), segments.end());
  for (const auto& parameter : url->params()) call.query[parameter.key] = parameter.value;
  std::string allowed;
  for (const Route& route : routes) {
    if (!fits(route.path, levels, call.name)) continue;
    if (route.method == exchange.method() || (route.serves_head && exchange.method() == "HEAD"))
      return &route;
    allowed.append(allowed.empty() ? "" : ", ")
        .append(route.method)
        .append(route.serves_head ? ", HEAD" : "");
  }
  if (allowed.empty()) throw Refusal{404, "there is no such path. In a name, write / as %2F"};
  Response response = error_response(405, "this path takes " + allowed);
  response.headers.emplace_back("Allow", allowed);
  return response;
}

Credential identify(const Call& call, Needs needs) try {
  return call.services.guard.identify(call.exchange, needs,
                                      call.services.visitors->administrator());
} catch (const Refusal& refusal) {
  call.services.visitors->log_refusal("", call.exchange.peer(), refusal.what());
  throw;
}

// A refusal is answered with the console's page too, because a person is looking who needs to be
// told how to sign in.
Response enter_console(Call& call) try {
  const auto url = boost::urls::parse_origin_form(call.exchange.target());
  if (const auto code = url->params().find("code"); code != url->params().end()) {
    Guard::check_browser(call.exchange);
    if (call.exchange.method() == "GET")
      return call.services.guard.sign_in(call.exchange, (*code).value);
  }
  return console_response(call.services.guard.has_cookie(call.exchange) ? 200 : 401);
} catch (const Refusal& refusal) {
  return console_response(refusal.status);
}

Async<Response> handle(Services& services, const Routes& routes, Exchange& exchange) {
  Call call{exchange, services};
  auto found = find_route(routes, call);
  if (auto* response = std::get_if<Response>(&found)) co_return std::move(*response);
  const Route& route = *std::get<const Route*>(found);
  // The empty page does nothing, so a link to it may be followed from anywhere.
  if (route.needs == Needs::page && exchange.header("Authorization").empty())
    co_return enter_console(call);
  Guard::check_browser(exchange);
  if (exchange.is_past_the_limit() && !route.serves_past_the_limit)
    throw Refusal{503, "the server is at its limit of connections"};
  const Credential credential = identify(call, route.needs);
  Response response;
  try {
    co_await services.visitors->look_up(credential.user);
    call.visit =
        std::make_unique<Visit>(*services.visitors, exchange, credential, route.rule, call.name);
    call.acting = std::make_unique<async::Admin>(
        services.clients.admin.on_behalf_of(credential.user, exchange.peer()));
    if (call.visit->has_a_pace()) co_await call.visit->keep_pace(http_limits::transfer_time);
    response = only_what_changed(exchange, co_await route.run(call));
  } catch (const Error& error) {
    response = error_response(status_of(error), explain(error));
  }
  // The response is sent here and not by the caller, so that the call's share of the memory covers
  // it until it has gone.
  co_await exchange.respond(std::move(response));
  co_return already_sent();
}

}  // namespace
}  // namespace gateway

class HttpGateway::Impl {
 public:
  Impl(std::string_view broker, const ClientOptions& client, const HttpOptions& options)
      : options_{options},
        tls_{gateway::tls_for(options)},
        client_{broker, gateway::gateway_options(client, "HTTP")},
        services_{.clients = async::Clients{client_.connection()},
                  .guard = {Address::parse(options.listen).is_loopback(), tls_.has_value()},
                  .udp_counts = options.udp_counts},
        listener_{client_.loop(), open_acceptors(client_.loop(), Address::parse(options.listen)),
                  tls_},
        address_{listener_.address().to_string()} {
    // The console is offered under the host name in the options, since that is the one that a
    // certificate would name.
    const Address named{Address::parse(options.listen).host, listener_.address().port};
    console_ = std::make_shared<gateway::ConsoleOffer>(
        client_.connection(), services_.guard,
        wire::ServeConsoleT{.address = named.to_string(), .tls = tls_.has_value()});
    client_.loop().run([this] {
      client_.connection().observe(console_);
      console_->on_connected();
      services_.visitors = std::make_unique<gateway::Visitors>(client_.connection());
      listener_.start(
          [this](gateway::Transport& transport, bool is_past_the_limit) {
            return serve_connection(transport, handler_, services_.answers, is_past_the_limit);
          },
          {&services_.clients.memory, &services_.uploads});
    });
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  ~Impl() {
    close_or_log("the HTTP gateway", [this] { async::run_and_wait(client_.loop(), close()); });
    client_.loop().stop();
  }

  [[nodiscard]] const std::string& address() const { return address_; }
  std::string console_link() {
    std::string link;
    client_.loop().run(
        [&] { link = services_.guard.new_link(address_, services_.visitors->administrator()); });
    return link;
  }

  void reload_certificate() {
    if (!tls_) return;
    const Tls renewed = renewed_tls(options_.tls_certificate, options_.tls_key);
    client_.loop().run([&] { listener_.use(renewed); });
  }

 private:
  Async<> close() {
    co_await listener_.close();
    co_await services_.clients.close();
  }

  const HttpOptions options_;
  const std::optional<Tls> tls_;
  Client client_;
  gateway::Services services_;
  const gateway::Routes routes_ = gateway::all_routes();
  const gateway::Handler handler_ =
      std::bind_front(gateway::handle, std::ref(services_), std::cref(routes_));
  gateway::Listener listener_;
  const std::string address_;
  std::shared_ptr<gateway::ConsoleOffer> console_;
};

HttpGateway::HttpGateway(std::string_view broker, const ClientOptions& client,
                         const HttpOptions& options)
    : impl_{std::make_unique<Impl>(broker, client, options)} {}
HttpGateway::~HttpGateway() = default;
const std::string& HttpGateway::address() const { return impl_->address(); }
void HttpGateway::reload_certificate() { impl_->reload_certificate(); }
std::string HttpGateway::console_link() { return impl_->console_link(); }

}  // namespace runnel
