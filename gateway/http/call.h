#pragma once

#include <map>

#include "async/admin.h"
#include "gateway/http/fields.h"
#include "gateway/http/guard.h"

namespace runnel::gateway {

struct Services;

/// A request that has found its route.
struct Call {
  Exchange& exchange;
  Services& services;
  /// What stands for {} in the route's path, decoded.
  std::string name;
  std::map<std::string, std::string, std::less<>> query;
  /// The memory for the request's body, and for the copies that are made of it.
  async::MemoryBudget::Share memory;
  // These are set before its route runs.
  std::unique_ptr<Visit> visit;
  std::unique_ptr<async::Admin> acting;

  /// It asks the broker in the caller's name.
  [[nodiscard]] async::Admin& admin() const { return *acting; }

  /// Reads the body, once there is room for it. An empty one is an empty object.
  Async<Fields> fields();
  /// The same for the query, in which digits are numbers.
  [[nodiscard]] Fields parameters() const;
  /// A parameter of the query as it was given, or empty if it is absent.
  [[nodiscard]] std::string text_parameter(std::string_view key) const;
};

struct Route {
  /// GET serves HEAD too, unless the route says otherwise.
  std::string_view method;
  /// A level {} matches any.
  std::string_view path;
  Needs needs;
  Rule rule;
  Async<Response> (*run)(Call&);
  bool serves_head = method == "GET";
  bool serves_past_the_limit = false;
};
using Routes = std::vector<Route>;

Response json_response(const boost::json::value& value, unsigned status = 200);
inline Response no_content() { return {.status = 204}; }
/// For a handler that has sent its answer itself.
inline Response already_sent() { return {}; }

/// The handler that has the broker do one thing to what the path names.
template <Async<> (async::Admin::*Action)(std::string_view)>
Async<Response> order(Call& call) {
  co_await (call.admin().*Action)(call.name);
  co_return no_content();
}

/// The cause, and a warning if the request may have had an effect.
std::string explain(const Error& error);

}  // namespace runnel::gateway
