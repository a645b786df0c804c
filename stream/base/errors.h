#pragma once

// tl::expected 1.0 is not [[nodiscard]], and the attribute must come before its definition.
namespace tl {
template <class T, class E>
class [[nodiscard]] expected;  // NOLINT(readability-identifier-naming)
}

#include <fmt/core.h>
#include <runnel/error.h>

#include <filesystem>
#include <optional>
#include <string_view>
#include <tl/expected.hpp>

#include "stream/base/text.h"

/// Result::value() throws this, so it has to be an Error like all else that Runnel throws.
template <>
class tl::bad_expected_access<runnel::Error> : public runnel::Error {
 public:
  explicit bad_expected_access(Error error) : Error{std::move(error)} {}
};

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

/// What an operation returns, or hands to its callback. It is true on success. A fault that is only
/// remembered is a std::optional<Error>, which is true on failure.
template <class T = void>
using Result = tl::expected<T, Error>;

/// Runs `work`, and turns what it throws into an error.
Result<> attempt(const std::function<void()>& work);

/// Does what value() does, which a Result<> lacks in tl::expected 1.0.
template <class T>
T or_throw(Result<T>&& result) {
  if (!result) throw Error{result.error()};
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}

template <class T>
bool failed_with(const Result<T>& result, ErrorCode code) {
  return !result && result.error().code() == code;
}

template <class T>
Result<> without_value(const Result<T>& result) {
  return result ? Result<>{} : tl::unexpected{result.error()};
}

template <class T>
std::optional<Error> error_of(const Result<T>& result) {
  return result ? std::nullopt : std::optional{result.error()};
}

inline Result<> as_result(const std::optional<Error>& failure) {
  return failure ? tl::unexpected{*failure} : Result<>{};
}

}  // namespace runnel
