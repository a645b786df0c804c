#pragma once

#include "stream/connection.h"

namespace runnel {

/// Tells the broker of writers that could not close, however long that takes. Their client may
/// stay connected for others, and the broker would count them as open for as long.
class Farewells final : public Connection::Observer {
 public:
  /// It must live as long as the connection does.
  explicit Farewells(Connection& connection) : connection_{connection} {}

  /// Call it on the loop. It does not wait.
  void send(const wire::DeregisterProducerT& request) {
    connection_.call(request, [this, request](const Result<wire::DoneT>& answer) {
      const Error* const error = answer.error();
      if (error != nullptr && (!connection_.connected() || error->outcome() == Outcome::unknown))
        unanswered_.push_back(request);
    });
  }

  void on_connected() override {
    for (const auto& request : std::exchange(unanswered_, {})) send(request);
  }

 private:
  Connection& connection_;
  std::vector<wire::DeregisterProducerT> unanswered_;
};

}  // namespace runnel
