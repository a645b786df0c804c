#include <runnel/format/ids.h>

#include <algorithm>
#include <boost/uuid/name_generator_sha1.hpp>
#include <boost/uuid/uuid_io.hpp>

namespace runnel {
namespace {

boost::uuids::uuid to_boost(const Uuid& id) {
  boost::uuids::uuid result{};
  std::ranges::copy(id.bytes, result.begin());
  return result;
}

}  // namespace

Uuid Uuid::derive(std::uint64_t number) const {
  Uuid result;
  std::ranges::copy(boost::uuids::name_generator_sha1{to_boost(*this)}(std::to_string(number)),
                    result.bytes.begin());
  return result;
}

std::string Uuid::to_string() const { return boost::uuids::to_string(to_boost(*this)); }

}  // namespace runnel
