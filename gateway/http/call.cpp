#include "gateway/http/call.h"

#include <boost/algorithm/string/predicate.hpp>
#include <boost/json/serialize.hpp>

#include "gateway/http/services.h"

namespace runnel::gateway {
namespace {

// JSON is UTF-8. Other text would be misread, unless it is all ASCII.
void check_encoding(const Exchange& exchange, std::string_view body) {
  const std::string_view coding = exchange.header("Content-Encoding");
  if (!coding.empty() && coding != "identity")
    throw Refusal{415, "the body must not be compressed"};
  const std::string_view type = exchange.header("Content-Type");
  if (boost::icontains(type, "charset=") && !boost::icontains(type, "utf-8") &&
      !boost::icontains(type, "utf8") &&
      std::ranges::any_of(body, [](unsigned char byte) { return byte == 0 || byte > 127; })) {
    throw Refusal{415, "the body's charset must be UTF-8"};
  }
}

/// Beside the parsed JSON there are the records that are made of it, and the writer's copy of
/// those.
std::size_t memory_for(std::size_t text_bytes, std::size_t parsed_bytes) {
  return 2 * (text_bytes + parsed_bytes);
}

}  // namespace

Async<Fields> Call::fields() {
  const std::size_t longest = co_await exchange.body_bytes();
  try {
    constexpr auto reading = async::MemoryBudget::Use::reading;
    async::MemoryBudget::Share upload = co_await services.uploads.reserve(longest, reading);
    const std::string text = co_await exchange.read_body();
    visit->check();
    const std::string_view body = without_byte_order_mark(text);
    check_encoding(exchange, body);
    // Enough for the most records that a request may have. JSON that is denser takes more later.
    const std::size_t expected = std::min(16 * body.size(), body.size() + 4_MiB);
    memory = co_await services.clients.memory.reserve(memory_for(body.size(), expected), reading);
    upload.shrink_to(0);
    std::size_t parsed_bytes = 0;
    Fields parsed{parse_json(body.empty() ? "{}" : body, parsed_bytes)};
    memory.shrink_to(memory_for(body.size(), parsed_bytes));
    memory.grow_to(memory_for(body.size(), parsed_bytes));
    co_return parsed;
  } catch (const Error& error) {
    throw Refusal{503, error.what()};
  }
}

Fields Call::parameters() const {
  boost::json::object object;
  for (const auto& [key, text] : query) {
    const std::optional<std::uint64_t> number = whole_number(text);
    object[key] = number ? boost::json::value(*number) : boost::json::value(text);
  }
  return Fields{std::move(object)};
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
