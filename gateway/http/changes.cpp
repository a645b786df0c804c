#include "gateway/http/changes.h"

#include <boost/json/parse.hpp>

namespace runnel::gateway {
namespace {

// The tags of all parts must fit into one request header.
constexpr std::size_t most_parts = 64;
constexpr std::size_t least_rows_per_part = 8;
constexpr std::size_t least_bytes_to_split = 8_KiB;

boost::json::object in_parts(const boost::json::array& rows, std::string_view known) {
  const std::size_t step = std::max(least_rows_per_part, rows.size() / most_parts + 1);
  boost::json::array parts;
  for (std::size_t first = 0; first < rows.size(); first += step) {
    boost::json::array own(rows.begin() + first,
                           rows.begin() + std::min(first + step, rows.size()));
    const std::string tag = fingerprint_of(serialize(own)).substr(0, 16);
    boost::json::object part{{"tag", tag}};
    if (known.find(tag) == std::string_view::npos) part["rows"] = std::move(own);
    parts.emplace_back(std::move(part));
  }
  return {{"parts", std::move(parts)}};
}

std::string without_known_parts(const std::string& body, std::string_view known) {
  boost::system::error_code is_no_json;
  boost::json::value answer = boost::json::parse(body, is_no_json);
  if (!answer.is_object()) return body;
  for (auto& field : answer.get_object()) {
    const boost::json::array* const rows = field.value().if_array();
    if (rows != nullptr && rows->size() > least_rows_per_part)
      field.value() = in_parts(*rows, known);
  }
  return serialize(answer);
}

}  // namespace

Response only_what_changed(const Exchange& exchange, Response response) {
  if (response.status != 200 || response.body.empty() || exchange.method() != "GET")
    return response;
  const std::string tag = fmt::format("\"{}\"", fingerprint_of(response.body).substr(0, 32));
  const std::string_view known = exchange.header("Known-Parts");
  if (exchange.header("If-None-Match").find(tag) != std::string_view::npos) {
    response = {.status = 304};
  } else if (!known.empty() && response.body.size() >= least_bytes_to_split) {
    response.body = without_known_parts(response.body, known);
  }
  response.headers.emplace_back("ETag", tag);
  return response;
}

}  // namespace runnel::gateway
