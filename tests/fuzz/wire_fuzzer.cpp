#include <runnel/format/record.h>

#include <cstdlib>

#include "format/wire.h"

namespace {

// Whatever the decoder accepts must survive being encoded and decoded again.
void decode(const std::string& bytes) {
  using namespace runnel::wire;
  Decoder decoder;
  try {
    decoder.feed(bytes);
    while (auto envelope = decoder.next()) {
      const Body kind = envelope->body.type;
      Decoder second;
      second.trust();
      second.feed(std::string{preamble} + encode(envelope->request, std::move(envelope->body)));
      if (second.next().value().body.type != kind) std::abort();
    }
  } catch (const Violation&) {
    return;
  }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string input(data, data + size);
  decode(input);
  // Also as the content of one well-framed message, which gets further.
  std::string length(4, '\0');
  runnel::format::store(length.data(), static_cast<std::uint32_t>(size));
  decode(std::string{runnel::wire::preamble} + length + input);
  return 0;
}
