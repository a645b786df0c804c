#include <runnel/http_gateway.h>

#include <boost/url/parse.hpp>

#include "gateway/http_listener.h"
#include "gateway/services.h"
#include "stream/logging.h"

namespace runnel {
namespace gateway {
namespace {

// A caller would rather have a 503 than wait for the usual time.
constexpr auto reconnect_timeout = 2s;

unsigned status_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_argument:
    case ErrorCode::invalid_name:
    case ErrorCode::out_of_range:
      return 400;
    case ErrorCode::unknown_topic:
    case ErrorCode::unknown_group:
    case ErrorCode::topic_deleted:
      return 404;
    case ErrorCode::conflict:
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

// A status below 500 says that nothing was stored. What went into a deleted topic is gone with it.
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

Clients connect(std::string_view broker, ClientOptions options) {
  if (options.token.empty())
    throw Error{ErrorCode::invalid_argument, "the HTTP gateway needs the broker's token"};
  options.reconnect_timeout = reconnect_timeout;
  return {Admin{broker, options}, Producer{broker, options}, Consumer{broker, options}};
}

std::optional<Tls> checked_tls(const HttpOptions& options) {
  return server_tls(Address::parse(options.listen), options.tls_certificate, options.tls_key,
                    options.no_tls);
}

}  // namespace
}  // namespace gateway

class HttpGateway::Impl {
 public:
  Impl(std::string_view broker, const ClientOptions& client, const HttpOptions& options)
      : tls_{gateway::checked_tls(options)},
        services_{
            .clients = gateway::connect(broker, client),
            .guard = {client.token, Address::parse(options.listen).is_loopback(), tls_.has_value()},
            .udp_counts = options.udp_counts},
        routes_{all_routes(services_)},
        listener_{Address::parse(options.listen), tls_,
                  [this](gateway::Exchange& exchange) { handle(exchange); }, services_.answers},
        address_{listener_.address().to_string()} {}

  [[nodiscard]] const std::string& address() const { return address_; }
  std::string console_link() { return services_.guard.new_link(address_); }

 private:
  static gateway::Routes all_routes(gateway::Services& services) {
    using namespace gateway;
    Routes routes;
    for (const auto add : {add_simple_routes, add_admin_routes, add_record_routes, add_queue_routes,
                           add_watch_routes})
      add(routes, services);
    return routes;
  }

  // serve_connection() answers a Refusal.
  void handle(gateway::Exchange& exchange) {
    try {
      gateway::Guard::check_browser(exchange);
      dispatch(exchange);
    } catch (const Error& error) {
      exchange.respond(gateway::error_response(gateway::status_of(error), gateway::explain(error)));
    }
  }

  void dispatch(gateway::Exchange& exchange) {
    const auto url = boost::urls::parse_origin_form(exchange.target());
    if (!url) throw gateway::Refusal{400, "the path is not valid: percent-encode names"};
    const auto segments = url->segments();
    const std::vector<std::string> levels(segments.begin(), segments.end());
    gateway::Call call{exchange};
    for (const auto& parameter : url->params()) call.query[parameter.key] = parameter.value;
    if (exchange.method() == "GET" && levels == std::vector<std::string>{"console"} &&
        call.query.contains("code")) {
      exchange.respond(services_.guard.sign_in(exchange, call.query["code"]));
      return;
    }
    std::string allowed;
    for (const gateway::Route& route : routes_) {
      if (!gateway::fits(route.path, levels, call.name)) continue;
      if (route.method == exchange.method()) {
        services_.guard.check_rights(exchange, route.needs);
        return route.run(call);
      }
      allowed.append(allowed.empty() ? "" : ", ").append(route.method);
    }
    if (allowed.empty())
      throw gateway::Refusal{404, "there is no such path. In a name, write / as %2F"};
    gateway::Response response = gateway::error_response(405, "this path takes " + allowed);
    response.headers.emplace_back("Allow", allowed);
    exchange.respond(response);
  }

  const std::optional<Tls> tls_;
  gateway::Services services_;
  const gateway::Routes routes_;
  gateway::HttpListener listener_;
  const std::string address_;
};

HttpGateway::HttpGateway(std::string_view broker, const ClientOptions& client,
                         const HttpOptions& options)
    : impl_{std::make_unique<Impl>(broker, client, options)} {}
HttpGateway::~HttpGateway() = default;
const std::string& HttpGateway::address() const { return impl_->address(); }
std::string HttpGateway::console_link() { return impl_->console_link(); }

}  // namespace runnel
