// The metrics, the clients and the API's description.

#include "gateway/http/assets.h"
#include "gateway/http/services.h"

namespace runnel::gateway {
namespace {

Async<Response> list_clients(Call& call) {
  const BrokerStats stats = co_await call.admin().stats();
  boost::json::array clients;
  for (const ClientInfo& client : stats.clients) clients.push_back(json_forms::to_json(client));
  co_return json_response(boost::json::object{{"clients", std::move(clients)}});
}

Async<Response> show_metrics(Call& call) {
  async::MemoryBudget::Share memory{call.services.clients.memory};
  Response response{200, "text/plain; version=0.0.4; charset=utf-8"};
  response.body = co_await render_metrics(call, memory);
  co_await call.exchange.respond(std::move(response));
  co_return already_sent();
}

Async<Response> show_openapi(Call& /*call*/) {
  co_return Response{200, "application/yaml", std::string{openapi_file()}};
}

}  // namespace

Routes watch_routes() {
  return {{"GET", "/metrics", Needs::token, to_monitor, show_metrics},
          {"GET", "/v1/clients", Needs::reading, to_monitor, list_clients},
          {"GET", "/v1/openapi.yaml", Needs::reading, left_to_the_broker, show_openapi}};
}

}  // namespace runnel::gateway
