#pragma once

#include <string>
#include <string_view>

namespace runnel::pubsub {

/// Turns a T into a record's value and back. Specialise it for your own type, or give a class with
/// the same two functions to the proxy and the remote broker. decode() throws for bad bytes.
template <class T>
struct Codec;

template <>
struct Codec<std::string> {
  static std::string_view encode(const std::string& item) { return item; }
  static std::string decode(std::string_view bytes) { return std::string{bytes}; }
};

}  // namespace runnel::pubsub
