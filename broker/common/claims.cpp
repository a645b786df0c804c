#include "broker/common/claims.h"

#include <runnel/format/batch.h>
#include <runnel/format/record.h>

namespace runnel::broker {

std::string StoredClaim::key() const {
  return fmt::format("{}{:016x}-{:016x}", claim_prefix, number, id);
}

bool is_claim_key(std::string_view key) {
  return key.starts_with(claim_prefix) && key.size() == StoredClaim{}.key().size() &&
         key.find('/') == std::string_view::npos;
}

std::string encode_claim(const ObjectIds& objects) {
  std::string bytes{reinterpret_cast<const char*>(objects.data()), std::span{objects}.size_bytes()};
  const std::uint32_t checksum = format::crc32c(bytes);
  return bytes.append(reinterpret_cast<const char*>(&checksum), sizeof checksum);
}

std::optional<ObjectIds> decode_claim(std::string_view bytes) {
  if (bytes.size() % sizeof(std::uint64_t) != sizeof(std::uint32_t)) return std::nullopt;
  const std::string_view list = bytes.substr(0, bytes.size() - sizeof(std::uint32_t));
  if (format::crc32c(list) != format::load<std::uint32_t>(&bytes[list.size()])) return std::nullopt;
  ObjectIds objects(list.size() / sizeof(std::uint64_t));
  list.copy(reinterpret_cast<char*>(objects.data()), list.size());
  return objects;
}

}  // namespace runnel::broker
