#include "gateway/http/body.h"

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/predicate.hpp>

#include "gateway/http/services.h"
#include "gateway/kafka/wire/status.h"
#include "gateway/kafka/wire/unpacking.h"
#include "json_forms/loose_json.h"
#include "stream/base/text.h"

namespace runnel::gateway {
namespace {

using json_forms::skip_space;
using json_forms::take_mark;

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

// A binary body is refused, because it would be cut into records wherever a byte happens to be a
// line feed.
void refuse_binary_type(const Exchange& exchange) {
  constexpr auto binary_marks = std::to_array<std::string_view>(
      {"msgpack", "messagepack",  "protobuf",   "/proto",      "+proto",     "grpc",  "cbor",
       "bson",    "ubjson",       "smile",      "avro",        "thrift",     "/ion",  "amazon.ion",
       "parquet", "apache.arrow", "apache.orc", "flatbuffers", "capnp",      "/zip",  "zstd",
       "snappy",  "lz4",          "bzip",       "x-xz",        "x-tar",      "/pdf",  "image/",
       "audio/",  "video/",       "multipart/", "amzn-ion",    "serialized", "pickle"});
  const std::string type = media_type(exchange);
  const auto is_in_type = [&](std::string_view mark) {
    return type.find(mark) != std::string::npos;
  };
  if (!type.ends_with("+json") && std::ranges::any_of(binary_marks, is_in_type)) {
    throw Refusal{
        415, fmt::format("the Content-Type {} is not text: have the sender use JSON", quote(type))};
  }
}

bool is_plain_text(std::string_view text) {
  const auto is_control = [](unsigned char byte) {
    return byte < ' ' && byte != '\x1b' && std::isspace(byte) == 0;
  };
  return is_utf8(text) && std::ranges::none_of(text, is_control);
}

// Without a byte-order mark, UTF-16 and UTF-32 still show by a zero byte beside each ASCII
// character. Plain text may have zeros too, so a zero beside a line feed counts only if the body
// does not start as plain text.
bool has_wide_characters(std::string_view body) {
  if (body.size() >= 4 && (body[0] == 0) != (body[1] == 0) && (body[0] == 0) == (body[2] == 0) &&
      (body[1] == 0) == (body[3] == 0))
    return true;
  if (body.size() % 2 != 0) return false;
  for (auto zero = body.find('\0'); zero != std::string_view::npos;
       zero = body.find('\0', zero + 1)) {
    if (body[zero ^ 1U] != '\n') continue;
    // A wide character can start with the byte that ends a narrow line.
    const std::size_t first_end = body.starts_with('\n') ? zero : body.find('\n');
    return !is_plain_text(body.substr(0, std::min(first_end, zero - zero % 2)));
  }
  return false;
}

// Text in another character set is refused, because it would be misread unless it is all ASCII.
void check_charset(const Exchange& exchange, std::string_view body, Charsets charsets) {
  if (has_utf16_mark(body) || has_wide_characters(body))
    throw Refusal{415, "the body looks like UTF-16 or UTF-32, and must be text in UTF-8"};
  const std::string_view type = exchange.header("Content-Type");
  const bool names_another = boost::icontains(type, "charset=") &&
                             !boost::icontains(type, "utf-8") && !boost::icontains(type, "utf8");
  const auto is_misread = [&](unsigned char byte) {
    return byte == 0 || (byte > 127 && charsets == Charsets::utf8);
  };
  if (names_another && std::ranges::any_of(body, is_misread))
    throw Refusal{415, "the body's charset must be UTF-8"};
}

/// A body takes memory for its parsed JSON, for the records that are made of that, and for the
/// writer's copy of those.
std::size_t memory_for(std::size_t text_bytes, std::size_t made_bytes) {
  return 2 * (text_bytes + made_bytes);
}

void take_next(std::string_view whole, std::string_view& rest, const TakeJson& take) {
  skip_space(rest);
  const char* const start = rest.data();
  const auto placed = [&](const Refusal& refusal) {
    const auto first = 1 + std::count(whole.data(), start, '\n');
    // A value that is cut short by the body's end has its fault in the last line that has text.
    const std::string_view taken{start, rest.data()};
    const auto last =
        first + std::ranges::count(rest.empty() ? trim_invisible(taken) : taken, '\n');
    if (first == last) return in_line(refusal, whole, start);
    return Refusal{refusal.status,
                   fmt::format("{}, in lines {} to {}", refusal.what(), first, last)};
  };
  try {
    take(rest);
  } catch (const Refusal& refusal) {
    throw placed(refusal);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_argument) throw;
    throw placed({400, error.what()});
  }
}

}  // namespace

Async<std::string> read_text(Call& call, std::size_t most_unpacked_bytes, Charsets charsets) {
  const bool is_packed = is_gzipped(call.exchange);
  try {
    constexpr auto reading = async::MemoryBudget::Use::reading;
    async::MemoryBudget::Share upload{call.services.uploads};
    std::string text = co_await call.exchange.read_body(upload);
    call.visit->check();
    const std::size_t bytes =
        is_packed ? std::min(most_unpacked_bytes, 1024 * text.size()) : text.size();
    // This is enough for the most records that a request may have. If the JSON is denser than that,
    // the share grows later.
    call.memory = co_await call.services.clients.memory.reserve(
        memory_for(bytes, std::min(16 * bytes, bytes + 4_MiB)), reading);
    if (is_packed && !text.empty()) {
      const std::size_t packed_bytes = text.size();
      text = gunzip(text, most_unpacked_bytes);
      call.visit->spend(text.size() - std::min(text.size(), packed_bytes));
    }
    text.erase(0, text.size() - without_byte_order_mark(text).size());
    refuse_binary_type(call.exchange);
    check_charset(call.exchange, text, charsets);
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

void for_each_json(std::string_view text, const TakeJson& take) {
  for (std::string_view rest = text; skip_space(rest), !rest.empty();) take_next(text, rest, take);
}

void for_each_json_element(std::string_view text, const TakeJson& take) {
  std::string_view rest = text;
  if (!take_mark(rest, '[')) return for_each_json(text, take);
  const auto malformed = [&](const std::string& why) {
    return in_line({400, "the body is not valid JSON: " + why}, text, rest.data());
  };
  for (bool is_first = true; !take_mark(rest, ']'); is_first = false) {
    if (!is_first && !take_mark(rest, ',')) throw malformed("its array lacks a ',' or its ']'");
    take_next(text, rest, take);
  }
  skip_space(rest);
  if (!rest.empty()) throw malformed("more follows its array");
}

std::string media_type(const Exchange& exchange) {
  const std::string_view type = exchange.header("Content-Type");
  return boost::to_lower_copy(std::string{trim_invisible(type.substr(0, type.find(';')))},
                              std::locale::classic());
}

}  // namespace runnel::gateway
