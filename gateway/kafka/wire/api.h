#pragma once

#include "gateway/kafka/wire/codec.h"

// What all messages have in common. Each request has its `api`, and its Response inside it.
namespace runnel::kafka {

/// The cluster has one broker.
inline constexpr std::int32_t the_node = 1;

using NullableText = std::optional<std::string>;

/// The versions from `first` to `last` are offered.
struct Api {
  std::int16_t key = 0;
  Version first = 0;
  Version last = 0;
  Version flexible_from = any_version;
};

struct RequestHeader {
  std::int16_t key = 0;
  Version version = 0;
  std::int32_t number = 0;
  std::string client;
};

template <class Partition>
struct OfTopic {
  std::string name;
  std::vector<Partition> partitions;
};

struct NamedStatus {
  std::string name;
  Code error = Code::none;
};

/// `body` is what follows the header's fields. Returns about how much memory `request` now takes.
/// Throws Malformed.
template <class Request>
std::size_t decode_request(std::string_view body, Version version, Request& request) {
  const bool flexible = version >= Request::api.flexible_from;
  Decoder decode{body, version, flexible};
  if (flexible) decode.skip_tagged_fields();
  decode(request);
  return decode.charged();
}

template <class Request>
Encoder encode_response(RequestHeader header, typename Request::Response& response) {
  // A client must be able to read this header before it knows any versions.
  constexpr std::int16_t api_versions = 18;
  const bool flexible = header.version >= Request::api.flexible_from;
  Encoder encode{header.version, flexible};
  encode(header.number);
  if (std::int8_t tagged_fields = 0; flexible && Request::api.key != api_versions)
    encode(tagged_fields);
  encode(response);
  return encode;
}

}  // namespace runnel::kafka
