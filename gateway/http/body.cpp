#include "gateway/http/body.h"

#include <boost/algorithm/string/predicate.hpp>

#include "gateway/http/services.h"
#include "kafka/status.h"
#include "kafka/unpacking.h"

namespace runnel::gateway {
namespace {

constexpr std::string_view json_space = " \t\r\n";

bool is_gzipped(const Exchange& exchange) {
  const std::string_view coding = exchange.header("Content-Encoding");
  if (coding.empty() || boost::iequals(coding, "identity")) return false;
  if (boost::iequals(coding, "gzip") || boost::iequals(coding, "x-gzip")) return true;
  throw Refusal{415, "the only content encoding is gzip"};
}

std::string gunzip(std::string_view packed, std::size_t most) try {
  Buffer room;
  return std::string{kafka::unpack(kafka::Codec::gzip, packed, room, most)};
} catch (const kafka::Refusal& refusal) {
  if (refusal.code != kafka::Code::message_too_large)
    throw Refusal{400, "the body is not whole gzip"};
  throw Refusal{413, fmt::format("the body unpacks to more than the limit of {} MiB", most >> 20)};
}

// Other text would be misread, unless it is all ASCII.
void check_charset(const Exchange& exchange, std::string_view body) {
  const std::string_view type = exchange.header("Content-Type");
  const bool names_another = boost::icontains(type, "charset=") &&
                             !boost::icontains(type, "utf-8") && !boost::icontains(type, "utf8");
  if (names_another &&
      std::ranges::any_of(body, [](unsigned char byte) { return byte == 0 || byte > 127; }))
    throw Refusal{415, "the body's charset must be UTF-8"};
}

/// Beside the parsed JSON there are the records that are made of it, and the writer's copy of
/// those.
std::size_t memory_for(std::size_t text_bytes, std::size_t made_bytes) {
  return 2 * (text_bytes + made_bytes);
}

void skip_space(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(json_space), text.size()));
}

bool take_mark(std::string_view& text, char mark) {
  skip_space(text);
  if (!text.starts_with(mark)) return false;
  text.remove_prefix(1);
  return true;
}

void visit_next(std::string_view whole, std::string_view& rest, const JsonVisit& visit) {
  skip_space(rest);
  const std::string_view before = rest;
  std::size_t memory_bytes = 0;
  std::optional<boost::json::value> value;
  try {
    value.emplace(take_json(rest, memory_bytes));
  } catch (const Refusal& refusal) {
    const auto line = 1 + std::count(whole.data(), before.data(), '\n');
    throw Refusal{refusal.status, fmt::format("{}, from line {} on", refusal.what(), line)};
  }
  const std::string_view text = before.substr(0, before.size() - rest.size());
  visit(text.substr(0, text.find_last_not_of(json_space) + 1), std::move(*value), memory_bytes);
}

}  // namespace

Async<std::string> read_text(Call& call, std::size_t most_unpacked_bytes) {
  const bool is_packed = is_gzipped(call.exchange);
  const std::size_t longest = co_await call.exchange.body_bytes();
  try {
    constexpr auto reading = async::MemoryBudget::Use::reading;
    const async::MemoryBudget::Share upload =
        co_await call.services.uploads.reserve(longest, reading);
    std::string text = co_await call.exchange.read_body();
    call.visit->check();
    const std::size_t bytes =
        is_packed ? std::min(most_unpacked_bytes, 1024 * text.size()) : text.size();
    // Enough for the most records that a request may have. JSON that is denser takes more later.
    call.memory = co_await call.services.clients.memory.reserve(
        memory_for(bytes, std::min(16 * bytes, bytes + 4_MiB)), reading);
    if (is_packed && !text.empty()) {
      const std::size_t packed_bytes = text.size();
      text = gunzip(text, most_unpacked_bytes);
      call.visit->spend(text.size() - std::min(text.size(), packed_bytes));
    }
    text.erase(0, text.size() - without_byte_order_mark(text).size());
    check_charset(call.exchange, text);
    co_return text;
  } catch (const Error& error) {
    throw Refusal{503, error.what()};
  }
}

void account_for(Call& call, std::size_t text_bytes, std::size_t made_bytes) try {
  call.memory.shrink_to(memory_for(text_bytes, made_bytes));
  call.memory.grow_to(memory_for(text_bytes, made_bytes));
} catch (const Error& error) {
  throw Refusal{503, error.what()};
}

void for_each_json(std::string_view text, const JsonVisit& visit) {
  for (std::string_view rest = text; skip_space(rest), !rest.empty();)
    visit_next(text, rest, visit);
}

void for_each_json_element(std::string_view text, const JsonVisit& visit) {
  std::string_view rest = text;
  if (!take_mark(rest, '[')) return for_each_json(text, visit);
  for (bool is_first = true; !take_mark(rest, ']'); is_first = false) {
    if (!is_first && !take_mark(rest, ','))
      throw Refusal{400, "the body is not valid JSON: its array lacks a ',' or its ']'"};
    visit_next(text, rest, visit);
  }
  skip_space(rest);
  if (!rest.empty()) throw Refusal{400, "the body is not valid JSON: more follows its array"};
}

}  // namespace runnel::gateway
