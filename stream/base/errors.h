#pragma once

#include <fmt/core.h>
#include <runnel/error.h>

#include <filesystem>
#include <optional>
#include <string_view>
#include <variant>

#include "stream/base/text.h"

namespace runnel {

template <class... Args>
Error make_error(ErrorCode code, fmt::format_string<Args...> text, Args&&... args) {
  return {code, fmt::format(text, std::forward<Args>(args)...)};
}

inline Error with_outcome(const Error& error, Outcome outcome) {
  return {error.code(), error.what(), outcome};
}

/// "cannot <action> <path>: <reason>", with the code that fits `errno_value`.
Error file_error(std::string_view action, const std::filesystem::path& path, int errno_value);

/// Only the client library sees it, and asks again.
inline Error not_fetched() {
  return {ErrorCode::not_fetched, "the bytes are on their way from the cold store"};
}

std::string errno_text(int errno_value);

/// Empty on success.
struct [[nodiscard]] MaybeError : std::optional<Error> {
  using optional::optional;
  using optional::operator=;
};

/// Runs `work`, and returns what it throws.
MaybeError failure_of(const std::function<void()>& work);

/// What an operation on the event loop hands to its callback.
template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : content_{std::move(value)} {}
  Result(Error error) : content_{std::move(error)} {}

  [[nodiscard]] const Error* error() const { return std::get_if<Error>(&content_); }
  [[nodiscard]] MaybeError status() const {
    return error() != nullptr ? MaybeError{*error()} : MaybeError{};
  }
  /// Throws the error if there is one.
  T& value() {
    if (const Error* failure = error()) throw Error{*failure};
    return std::get<T>(content_);
  }

 private:
  std::variant<T, Error> content_;
};

}  // namespace runnel
