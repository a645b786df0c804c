#include "gateway/http/long_answer.h"

#include <boost/json/serialize.hpp>

#include "gateway/http/services.h"
#include "stream/base/base64.h"

namespace runnel::gateway {
namespace {

// Bytes are encoded in small pieces, since in JSON one byte can grow to six. The size is a multiple
// of 3, so that pieces of base64 join up.
constexpr std::size_t bytes_at_once = 6_KiB;

std::size_t size_of(std::optional<std::string_view> key, std::string_view value,
                    HeadersView headers) {
  std::size_t bytes = key.value_or("").size() + value.size();
  for (const Header header : headers) {
    bytes += sizeof header + header.name.size() + header.value.size();
    if (bytes > bytes_at_once) break;
  }
  return bytes;
}

}  // namespace

Async<LongAnswer> LongAnswer::open(Call& call, bool begun) {
  async::MemoryBudget::Share memory = co_await call.services.clients.memory.reserve(
      3 * piece_bytes, async::MemoryBudget::Use::sending);
  call.visit->check();
  co_return LongAnswer{call, std::move(memory), begun};
}

Async<> LongAnswer::add_field(std::string_view name, std::string_view bytes) {
  if (is_absent(bytes)) co_return add(fmt::format(R"("{}":null)", name));
  const bool is_text = is_utf8(bytes);
  text_ += fmt::format(R"("{}{}":")", name, is_text ? "" : "_base64");
  while (!bytes.empty()) {
    const std::string_view piece = bytes.substr(0, bytes_at_once);
    bytes.remove_prefix(piece.size());
    if (is_text) {
      const std::string quoted = boost::json::serialize(boost::json::string_view{piece});
      text_.append(quoted, 1, quoted.size() - 2);
    } else {
      text_ += to_base64(piece);
    }
    if (is_full()) co_await flush();
  }
  text_ += '"';
}

Async<> LongAnswer::add_record(boost::json::object fields, std::optional<std::string_view> key,
                               std::string_view value, HeadersView headers) {
  if (is_full()) co_await flush();
  if (size_of(key, value, headers) <= bytes_at_once) {
    json_forms::set_content(fields, key, value, headers);
    co_return add(boost::json::serialize(fields));
  }
  text_ += boost::json::serialize(fields);
  text_.back() = ',';
  co_await add_field("key", key.value_or(absent));
  add(",");
  co_await add_field("value", value);
  add(R"(,"headers":[)");
  std::string_view opening = "{";
  for (const Header header : headers) {
    add(std::exchange(opening, ",{"));
    co_await add_field("name", header.name);
    add(",");
    co_await add_field("value", header.value);
    add("}");
    if (is_full()) co_await flush();
  }
  add("]}");
}

Async<> LongAnswer::add_verbatim(std::string_view text) {
  for (std::size_t done = 0; done < text.size(); done += piece_bytes) {
    if (is_full()) co_await flush();
    add(text.substr(done, piece_bytes));
  }
}

Async<> LongAnswer::flush() {
  visit_->check();
  if (!std::exchange(begun_, true)) co_await exchange_->begin_stream("application/json");
  flushed_ = true;
  co_await exchange_->stream(text_);
  text_.clear();
}

// The share is cut down to the text, so that a client that is slow to take the text holds no more
// of the budget than it must.
LongAnswer::Text LongAnswer::take_rest() {
  memory_.shrink_to(text_.capacity());
  return {std::move(text_), std::move(memory_)};
}

Async<> LongAnswer::finish() {
  add("\n");
  Text rest = take_rest();
  if (begun_) {
    co_await exchange_->stream(rest.bytes);
    co_await exchange_->end_stream();
  } else {
    Response whole{200, "application/json", std::move(rest.bytes)};
    co_await exchange_->respond(std::move(whole));
  }
}

Listing::Listing(const Call& call, LongAnswer answer)
    : answer_{std::move(answer)},
      after_{call.text_parameter("after")},
      limit_{call.parameters().number("limit", 1, INT64_MAX).value_or(UINT64_MAX)} {}

Async<Listing> Listing::open(Call& call, std::string_view field) {
  LongAnswer answer = co_await LongAnswer::open(call);
  answer.add(fmt::format(R"({{"{}":[)", field));
  co_return Listing{call, std::move(answer)};
}

Async<bool> Listing::add(boost::json::value entry) {
  if (count_++ > 0) answer_.add(",");
  answer_.add(boost::json::serialize(entry));
  if (answer_.is_full()) co_await answer_.flush();
  co_return count_ < limit_;
}

Async<Response> Listing::finish() {
  answer_.add("]}");
  co_await answer_.finish();
  co_return already_sent();
}

}  // namespace runnel::gateway
