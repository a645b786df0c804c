#pragma once

#include <boost/asio/async_result.hpp>
#include <boost/system/error_code.hpp>

#include "async/coroutine.h"

namespace runnel::gateway {

/// A completion token that makes an operation of Asio's return an Async, and store its error.
struct Noting {
  boost::system::error_code* error;
};
inline Noting noting(boost::system::error_code& error) { return {&error}; }

template <class Start>
struct Suspension : std::suspend_always {
  explicit Suspension(Start& begin) : start{&begin} {}
  void await_suspend(std::coroutine_handle<> caller) { (*start)(caller); }
  Start* start;
};

}  // namespace runnel::gateway

template <class... Value>
class boost::asio::async_result<runnel::gateway::Noting,
                                void(boost::system::error_code, Value...)> {
 public:
  using return_type = runnel::Async<Value...>;  // NOLINT(readability-identifier-naming)

  template <class Initiation, class... Args>
  static return_type initiate(Initiation initiation, runnel::gateway::Noting token, Args... args) {
    std::optional<std::tuple<Value...>> result;
    auto start = [&](std::coroutine_handle<> caller) {
      std::move(initiation)(
          [&token, &result, caller](boost::system::error_code error, Value... value) {
            *token.error = error;
            result.emplace(std::move(value)...);
            caller.resume();
          },
          std::move(args)...);
    };
    runnel::gateway::Suspension suspension{start};
    co_await suspension;
    if constexpr (sizeof...(Value) > 0) co_return std::get<0>(std::move(result.value()));
  }
};
