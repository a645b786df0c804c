#include "gateway/http/call.h"

#include <boost/algorithm/string/predicate.hpp>
#include <boost/json/serialize.hpp>

#include "gateway/http/body.h"

namespace runnel::gateway {

Async<Fields> Call::fields() {
  const std::string text = co_await read_text(*this, http_limits::body_bytes);
  std::size_t parsed_bytes = 0;
  Fields parsed{parse_json(text.empty() ? "{}" : std::string_view{text}, parsed_bytes)};
  account_for(*this, text.size(), parsed_bytes);
  co_return parsed;
}

Fields Call::parameters() const {
  boost::json::object object;
  for (const auto& [key, text] : query) {
    const std::optional<std::uint64_t> number = whole_number(text);
    object[key] = number ? boost::json::value(*number) : boost::json::value(text);
  }
  return Fields{std::move(object)};
}

std::string Call::text_parameter(std::string_view key) const {
  const auto found = query.find(key);
  return found == query.end() ? "" : found->second;
}

Response json_response(const boost::json::value& value, unsigned status) {
  return {status, "application/json", boost::json::serialize(value) + '\n'};
}

Response error_response(unsigned status, std::string_view why) {
  Response response = json_response(boost::json::object{{"error", escape(why)}}, status);
  if (status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  return response;
}

std::string explain(const Error& error) {
  return error.what() +
         std::string{error.outcome() == Outcome::unknown ? " (it may still take effect)" : ""};
}

}  // namespace runnel::gateway
