#include "stream/base/base64.h"

#include <openssl/evp.h>

namespace runnel {

std::string to_base64(std::string_view bytes) {
  std::string encoded((bytes.size() + 2) / 3 * 4 + 1, '\0');
  encoded.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(encoded.data()),
                                 reinterpret_cast<const unsigned char*>(bytes.data()),
                                 static_cast<int>(bytes.size())));
  return encoded;
}

std::optional<std::string> from_base64(std::string_view text) {
  const std::size_t digits = std::min(text.size(), text.find_first_of("= \t\r\n"));
  const std::string_view padding = text.substr(digits);
  if (text.size() % 4 != 0 || !std::string_view{"=="}.starts_with(padding)) return std::nullopt;
  std::string bytes(text.size() / 4 * 3, '\0');
  if (EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                      reinterpret_cast<const unsigned char*>(text.data()),
                      static_cast<int>(text.size())) != std::ssize(bytes))
    return std::nullopt;
  bytes.resize(bytes.size() - padding.size());
  return bytes;
}

}  // namespace runnel
