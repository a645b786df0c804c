#include "gateway/http/connection.h"

#include <fmt/chrono.h>

#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/read_size.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/url/parse.hpp>

#include "gateway/net/transport.h"

namespace runnel::gateway {
namespace {

namespace beast = boost::beast;
namespace http = beast::http;
using boost::system::error_code;

constexpr auto time_past_the_limit = 1s;
constexpr std::size_t short_body_bytes = 16_KiB;
constexpr std::size_t bytes_per_write = 64_KiB;

struct Session {
  Transport& transport;
  StatusCounts& answers;
  bool is_past_the_limit = false;
  /// The buffer's limit also bounds the lines between a body's chunks.
  beast::flat_buffer input{http_limits::header_bytes + 64_KiB};

  [[nodiscard]] Duration patience(Duration usual) const {
    return is_past_the_limit ? time_past_the_limit : usual;
  }

  /// Adds up to `most` bytes to the input, and returns whether any came.
  Async<bool> read(std::size_t most) {
    const std::span<char> room{static_cast<char*>(input.prepare(most).data()), most};
    const std::size_t bytes = co_await transport.read(room);
    input.commit(bytes);
    co_return bytes > 0;
  }
};

Refusal refusal_of(const error_code& error) {
  if (error == http::error::body_limit) return {413, "the body is over the limit of 8 MiB"};
  if (error == http::error::header_limit || error == http::error::buffer_overflow)
    return {431, "the headers are over the limit of 16 KiB"};
  return {400, "the request is not valid HTTP: " + error.message()};
}

/// Beast's string_body would reserve all that the header announces, before any of it has arrived.
struct GrowingBody : http::string_body {
  struct reader : http::string_body::reader {  // NOLINT(readability-identifier-naming)
    using http::string_body::reader::reader;
    static void init(const boost::optional<std::uint64_t>& /*length*/, error_code& error) {
      error = {};
    }
  };
};

class BeastExchange final : public Exchange {
 public:
  explicit BeastExchange(Session& session) : session_{session}, transport_{session.transport} {
    parser_.header_limit(http_limits::header_bytes);
    parser_.body_limit(http_limits::body_bytes);
  }

  Async<> read_header() {
    const auto has_header = [this] { return parser_.is_header_done(); };
    if (co_await read_until(has_header, http_limits::header_time) > http_limits::header_bytes)
      throw refusal_of(http::error::header_limit);
    const std::string_view coding = header("Transfer-Encoding");
    if (!coding.empty() && !beast::iequals(coding, "chunked"))
      throw Refusal{501, "the only transfer coding is chunked"};
    if (!target().starts_with('/')) take_host_from_target();
    sound_ = true;
  }

  [[nodiscard]] bool may_go_on() const { return keep_alive_ && state_ == State::answered; }

  [[nodiscard]] std::string_view method() const override { return parser_.get().method_string(); }
  [[nodiscard]] std::string_view target() const override { return parser_.get().target(); }
  [[nodiscard]] std::string_view header(std::string_view name) const override {
    return parser_.get()[name];
  }
  [[nodiscard]] std::optional<uid_t> local_user() const override {
    return transport_.socket().local_user();
  }
  [[nodiscard]] const std::string& peer() const override { return transport_.peer(); }
  void count_bytes(std::function<void(std::size_t)> counter) override {
    counter_ = std::move(counter);
  }
  [[nodiscard]] bool is_past_the_limit() const override { return session_.is_past_the_limit; }

  Async<std::string> read_body(async::MemoryBudget::Share& memory) override {
    // Most chunked bodies are short. Reading their start first spares them a share of the memory
    // for the largest body.
    if (parser_.chunked()) co_await read_body_up_to(short_body_bytes);
    const std::size_t longest = parser_.is_done()
                                    ? parser_.get().body().size()
                                    : parser_.content_length().value_or(http_limits::body_bytes);
    const bool is_long = !parser_.is_done() && longest > short_body_bytes;
    if (is_long) session_.input.reserve(64_KiB);
    for (bool has_all = false; !has_all; has_all = parser_.is_done()) {
      const std::size_t room = co_await memory.grow_towards(longest);
      parser_.get().body().reserve(room);
      co_await read_body_up_to(room < longest ? room : SIZE_MAX);
    }
    if (is_long) session_.input.shrink_to_fit();
    if (counter_) counter_(parser_.get().body().size());
    co_return std::move(parser_.get().body());
  }

  Async<> respond(Response response) override {
    if (state_ != State::unanswered) {
      if (response.status >= 400) ++session_.answers.at(response.status / 100);
      co_return;
    }
    if (response.status != 204 && response.status != 304)
      response.headers.emplace_back("Content-Length", std::to_string(response.body.size()));
    const std::string head = head_of(response, true);
    state_ = State::answered;
    co_await send(head, is_head() ? std::string_view{} : response.body);
  }

  Async<> begin_stream(std::string_view type) override {
    chunked_ = parser_.get().version() >= 11;
    // nginx would otherwise hold events back until its buffer is full.
    Response response{.type = std::string{type}, .headers = {{"X-Accel-Buffering", "no"}}};
    if (chunked_) response.headers.emplace_back("Transfer-Encoding", "chunked");
    const std::string head = head_of(response, chunked_);
    state_ = is_head() ? State::answered : State::streaming;
    co_await send(head);
  }

  Async<> stream(std::string_view bytes) override {
    if (state_ != State::streaming || bytes.empty()) co_return;
    const std::string size = chunked_ ? fmt::format("{:x}\r\n", bytes.size()) : "";
    co_await send(size, bytes, chunked_ ? "\r\n" : "");
  }

  void renew_time_for_answer() override { time_for_answer_ = http_limits::transfer_time; }

  Async<> end_stream() override {
    if (std::exchange(state_, State::answered) == State::streaming && chunked_)
      co_await send("0\r\n\r\n");
  }

  Async<Arrival> await_arrival() override {
    const Arrival arrival = co_await transport_.await_arrival(http_limits::transfer_time);
    keep_alive_ = keep_alive_ && arrival == Arrival::confirmed;
    co_return arrival;
  }

  async::Waiter& waiter() override { return transport_.begin_waiting(); }

 private:
  enum class State : std::uint8_t { unanswered, streaming, answered };

  [[nodiscard]] bool is_head() const { return method() == "HEAD"; }

  // A target in absolute form overrides the Host header (RFC 9112, 3.2.2).
  void take_host_from_target() {
    const std::string given{target()};
    const auto url = boost::urls::parse_absolute_uri(given);
    if (!url || !url->has_authority() || url->has_userinfo() ||
        (url->scheme_id() != boost::urls::scheme::http &&
         url->scheme_id() != boost::urls::scheme::https))
      throw Refusal{400, "the target is neither a path nor an HTTP URL"};
    const std::string_view rest = url->encoded_target();
    parser_.get().set(http::field::host, std::string_view{url->encoded_authority()});
    parser_.get().target(fmt::format("{}{}", rest.starts_with('/') ? "" : "/", rest));
  }

  Async<> read_body_up_to(std::size_t bytes) {
    if (parser_.is_done()) co_return;
    if (!std::exchange(body_is_begun_, true) && parser_.get().version() >= 11 &&
        beast::iequals(header("Expect"), "100-continue"))
      co_await send("HTTP/1.1 100 Continue\r\n\r\n");
    parser_.eager(true);
    const Instant start = transport_.loop().now();
    const auto has_enough = [&] {
      return parser_.is_done() || parser_.get().body().size() >= bytes;
    };
    const Stalls::Watch watch{transport_};
    co_await read_until(has_enough, time_for_body_);
    time_for_body_ -= transport_.loop().now() - start;
  }

  template <class Condition>
  Async<std::size_t> read_until(const Condition& has_enough, Duration time) {
    transport_.allow(session_.patience(time));
    error_code error;
    std::size_t bytes = 0;
    while (!error && !has_enough()) {
      error = http::error::need_more;
      if (session_.input.size() > 0) {
        const std::size_t parsed = parser_.put(session_.input.data(), error);
        session_.input.consume(parsed);
        bytes += parsed;
      }
      if (error == http::error::need_more) error = co_await read_more();
    }
    const bool is_overdue = error == http::error::partial_message && transport_.is_overdue();
    transport_.lift_deadline();
    if (error && transport_.is_stopping()) throw Refusal{503, "the server is stopping"};
    if (is_overdue) throw Refusal{408, "the request took too long to arrive"};
    if (error) throw refusal_of(error);
    co_return bytes;
  }

  Async<error_code> read_more() {
    const std::size_t room = beast::read_size(session_.input, 64_KiB);
    if (room == 0) co_return http::error::buffer_overflow;
    const bool has_come = co_await session_.read(room);
    co_return has_come ? error_code{} : http::error::partial_message;
  }

  Async<> send(std::string_view first, std::string_view second = {}, std::string_view third = {}) {
    if (counter_) counter_(first.size() + second.size() + third.size());
    std::array whole{first, second, third};
    const Transport::Parts rest = transport_.write_at_once(whole);
    if (rest.empty()) co_return;
    const Instant start = transport_.loop().now();
    transport_.allow(session_.patience(time_for_answer_));
    const bool is_sent = co_await transport_.write(rest, bytes_per_write);
    transport_.lift_deadline();
    time_for_answer_ -= transport_.loop().now() - start;
    if (!is_sent || time_for_answer_ <= 0s) throw Disconnected{};
  }

  std::string head_of(const Response& response, bool has_clear_end) {
    ++session_.answers.at(response.status / 100);
    keep_alive_ = has_clear_end && sound_ && parser_.is_done() && parser_.keep_alive() &&
                  !is_past_the_limit() && !transport_.is_stopping();
    // Without the flag L, the names of days and months are English in every locale.
    std::string head = fmt::format(
        "HTTP/1.1 {} {}\r\nDate: {:%a, %d %b %Y %H:%M:%S} GMT\r\nConnection: {}\r\n"
        "Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n",
        response.status,
        std::string_view{http::obsolete_reason(http::int_to_status(response.status))},
        fmt::gmtime(std::time(nullptr)), keep_alive_ ? "keep-alive" : "close");
    if (!response.type.empty()) head += fmt::format("Content-Type: {}\r\n", response.type);
    for (const auto& [name, value] : response.headers)
      head += fmt::format("{}: {}\r\n", name, value);
    return head + "\r\n";
  }

  Session& session_;
  Transport& transport_;
  http::request_parser<GrowingBody> parser_;
  State state_ = State::unanswered;
  std::function<void(std::size_t)> counter_;
  /// The time that is left for the body. Waiting for memory does not count against it.
  Duration time_for_body_ = http_limits::transfer_time;
  /// The time that is left for all pieces of the answer together, since the answer holds memory
  /// until the client has taken the last.
  Duration time_for_answer_ = http_limits::transfer_time;
  bool body_is_begun_ = false;
  bool sound_ = false;
  bool chunked_ = false;
  bool keep_alive_ = false;
};

Async<bool> await_request(Session& session, Duration patience) {
  session.transport.allow(session.patience(patience));
  for (bool has_come = true; has_come;) {
    // Some clients send a line end behind a body (RFC 9112, 2.2).
    const std::string_view text{static_cast<const char*>(session.input.data().data()),
                                session.input.size()};
    session.input.consume(text.find_first_not_of("\r\n"));
    if (session.input.size() > 0) co_return true;
    has_come = co_await session.read(1_KiB);
  }
  co_return false;
}

/// Returns whether another request may follow.
Async<bool> serve_request(Session& session, const Handler& handler) {
  BeastExchange exchange{session};
  Response response;
  try {
    co_await exchange.read_header();
    response = co_await handler(exchange);
  } catch (const Refusal& refusal) {
    response = error_response(refusal.status, refusal.what());
  }
  session.transport.stop_waiting();
  co_await exchange.respond(std::move(response));
  co_return exchange.may_go_on();
}

}  // namespace

Async<> serve_connection(Transport& transport, const Handler& handler, StatusCounts& answers,
                         bool is_past_the_limit) {
  Session session{transport, answers, is_past_the_limit};
  transport.allow(session.patience(http_limits::header_time));
  if (!co_await transport.shake_hands()) co_return;
  try {
    for (Duration patience = http_limits::header_time;; patience = http_limits::idle_time) {
      if (!co_await await_request(session, patience)) co_return;
      if (!co_await serve_request(session, handler)) break;
    }
  } catch (const Disconnected&) {
    co_return;
  }
  co_await transport.finish(session.patience(http_limits::transfer_time));
}

}  // namespace runnel::gateway
