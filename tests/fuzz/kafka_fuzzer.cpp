#include <runnel/format/batch.h>

#include <cstdlib>

#include "gateway/kafka/sasl.h"
#include "gateway/kafka/wire/messages.h"
#include "gateway/kafka/wire/record_batch.h"

namespace {

using namespace runnel;
using namespace runnel::kafka;

template <class Request>
std::string encoded(Request& request, Version version) {
  Encoder encode{version, version >= Request::api.flexible_from};
  encode(request);
  std::string bytes;
  for (const std::string_view part : encode.frame()) bytes += part;
  return bytes.substr(sizeof(std::int32_t));
}

// Whatever is accepted must survive being encoded and decoded again.
template <class Request>
void read_request(std::string_view body, Version version) try {
  Request request;
  decode_request(body, version, request);
  const std::string once = encoded(request, version);
  Request again;
  Decoder{once, version, version >= Request::api.flexible_from}(again);
  if (encoded(again, version) != once) std::abort();
} catch (const Malformed&) {
  return;
}

// With a header that is sound, since the fuzzer would never get past the checksum.
void read_batch(std::uint8_t codec, std::uint8_t count, std::string_view records) try {
  constexpr std::size_t length_at = 8;
  constexpr std::size_t checksum_at = 17;
  constexpr std::size_t attributes_at = 21;
  std::string bytes = OutgoingBatch{0, 0}.finish(count);
  put_number<std::int32_t>(&bytes[bytes.size() - sizeof(std::int32_t)], count);
  put_number<std::int16_t>(&bytes[attributes_at], codec);
  bytes += records;
  put_number(&bytes[length_at],
             static_cast<std::int32_t>(bytes.size() - length_at - sizeof(std::int32_t)));
  put_number(&bytes[checksum_at], format::crc32c(std::string_view{bytes}.substr(attributes_at)));
  Buffer room;
  const IncomingBatch batch{bytes, room};
  Buffer stored;
  batch.for_each([&](const Record& record) {
    format::encode_record(stored.extend(format::encoded_size(record, record.value.size())), record);
  });
  if (stored.size() != batch.stored_bytes()) std::abort();
} catch (const Refusal&) {
  return;
}

void read_sasl(bool is_plain, std::size_t first_bytes, std::string_view messages) try {
  Sasl sasl{is_plain ? Sasl::plain : Sasl::scram};
  first_bytes = std::min(first_bytes, messages.size());
  for (const std::string_view message :
       {messages.substr(0, first_bytes), messages.substr(first_bytes)}) {
    sasl.take(message);
    sasl.answer({{"a fingerprint", "a stored key", "a server key"}});
    if (!sasl.fingerprint().empty()) std::abort();
  }
} catch (const Refusal&) {
  return;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size < 2) return 0;
  const std::uint8_t kind = data[0];
  const std::uint8_t number = data[1];
  const std::string_view rest{reinterpret_cast<const char*>(data + 2), size - 2};
  if (kind >= 128) {
    read_batch(kind % 6, number, rest);
  } else if (kind >= 112) {
    read_sasl(kind % 2 == 0, number, rest);
  }
  for_each_request([&]<class Request> {
    if (kind == Request::api.key)
      read_request<Request>(rest, static_cast<Version>(number % (Request::api.last + 1)));
  });
  return 0;
}
