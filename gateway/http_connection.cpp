#include "gateway/http_connection.h"

#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>

namespace runnel::gateway {
namespace {

namespace beast = boost::beast;
namespace http = beast::http;
using boost::system::error_code;

/// The transport in the shape that Beast reads from.
struct Input {
  template <class Buffers>
  std::size_t read_some(const Buffers& buffers, error_code& error) {
    const boost::asio::mutable_buffer first = *boost::asio::buffer_sequence_begin(buffers);
    return transport.read({static_cast<char*>(first.data()), first.size()}, error);
  }
  template <class Buffers>
  std::size_t read_some(const Buffers& buffers);

  Transport& transport;
  /// It also bounds the lines between chunks.
  beast::flat_buffer buffer{http_limits::header_bytes + 64_KiB};
};

Refusal refusal_of(const error_code& error) {
  if (error == boost::asio::error::timed_out) return {408, "the request took too long to arrive"};
  if (error == http::error::body_limit) return {413, "the body is over the limit of 8 MiB"};
  if (error == http::error::header_limit || error == http::error::buffer_overflow)
    return {431, "the headers are over the limit of 16 KiB"};
  return {400, "the request is not valid HTTP: " + error.message()};
}

class BeastExchange final : public Exchange {
 public:
  BeastExchange(Input& input, StatusCounts& answers)
      : answers_{answers}, input_{input}, transport_{input.transport} {
    parser_.header_limit(http_limits::header_bytes);
    parser_.body_limit(http_limits::body_bytes);
  }

  void read_header() {
    transport_.allow(http_limits::header_time);
    error_code error;
    if (http::read_header(input_, input_.buffer, parser_, error) > http_limits::header_bytes)
      error = http::error::header_limit;
    if (error) throw refusal_of(error);
    const std::string_view coding = header("Transfer-Encoding");
    if (!coding.empty() && !beast::iequals(coding, "chunked"))
      throw Refusal{501, "the only transfer coding is chunked"};
    sound_ = true;
  }

  [[nodiscard]] bool keeps_alive() const { return keep_alive_; }

  [[nodiscard]] std::string_view method() const override { return parser_.get().method_string(); }
  [[nodiscard]] std::string_view target() const override { return parser_.get().target(); }
  [[nodiscard]] std::string_view header(std::string_view name) const override {
    return parser_.get()[name];
  }

  [[nodiscard]] std::optional<uid_t> local_user() const override { return transport_.local_user(); }

  std::string_view body() override {
    if (!parser_.is_done() && beast::iequals(header("Expect"), "100-continue"))
      stream("HTTP/1.1 100 Continue\r\n\r\n");
    transport_.allow(http_limits::transfer_time);
    input_.buffer.reserve(64_KiB);
    error_code error;
    if (!parser_.is_done()) http::read(input_, input_.buffer, parser_, error);
    if (error) throw refusal_of(error);
    return parser_.get().body();
  }

  bool respond(Response response) override {
    ++answers_.at(response.status / 100);
    if (streaming_) return false;
    keep_alive_ = sound_ && parser_.is_done() && parser_.keep_alive();
    if (response.status != 204)
      response.headers.emplace_back("Content-Length", std::to_string(response.body.size()));
    return stream(head_of(response) + (method() == "HEAD" ? "" : response.body));
  }

  bool begin_stream(const std::string& type) override {
    streaming_ = true;
    // nginx would otherwise hold events back until its buffer is full.
    return stream(head_of({.type = type, .headers = {{"X-Accel-Buffering", "no"}}}));
  }

  bool stream(std::string_view bytes) override {
    transport_.allow(http_limits::transfer_time);
    for (error_code error; !bytes.empty() && !error;)
      bytes.remove_prefix(transport_.write(bytes, error));
    keep_alive_ = keep_alive_ && bytes.empty();
    return bytes.empty();
  }

  bool confirm_delivery() override {
    const bool delivered = transport_.await_acks();
    keep_alive_ = keep_alive_ && delivered;
    return delivered;
  }

  [[nodiscard]] bool abandoned() const override { return transport_.hung_up(); }

 private:
  [[nodiscard]] std::string head_of(const Response& response) const {
    std::string head = fmt::format(
        "HTTP/1.1 {} {}\r\nConnection: {}\r\nCache-Control: no-store\r\nX-Content-Type-Options: "
        "nosniff\r\n",
        response.status,
        std::string_view{http::obsolete_reason(http::int_to_status(response.status))},
        keep_alive_ ? "keep-alive" : "close");
    if (!response.type.empty()) head += fmt::format("Content-Type: {}\r\n", response.type);
    for (const auto& [name, value] : response.headers)
      head += fmt::format("{}: {}\r\n", name, value);
    return head + "\r\n";
  }

  StatusCounts& answers_;
  Input& input_;
  Transport& transport_;
  http::request_parser<http::string_body> parser_;
  bool sound_ = false;
  bool streaming_ = false;
  bool keep_alive_ = false;
};

bool await_request(Input& input, Duration patience) {
  if (input.buffer.size() > 0) return true;
  input.transport.allow(patience);
  error_code error;
  input.buffer.commit(input.read_some(input.buffer.prepare(4_KiB), error));
  return !error;
}

}  // namespace

void serve_connection(Transport& transport, const Handler& handler, StatusCounts& answers) {
  Input input{transport};
  for (Duration patience = http_limits::header_time; await_request(input, patience);
       patience = http_limits::idle_time) {
    BeastExchange exchange{input, answers};
    try {
      exchange.read_header();
      handler(exchange);
    } catch (const Refusal& refusal) {
      exchange.respond(error_response(refusal.status, refusal.what()));
    }
    if (!exchange.keeps_alive()) return transport.finish();
  }
}

}  // namespace runnel::gateway
