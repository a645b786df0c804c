#pragma once

#include <runnel/pubsub/codec.h>

#include <cstdint>
#include <cstring>
#include <stdexcept>

struct Review {
  std::int64_t time = 0;
  /// As it came in, without its line end.
  std::string line;
};

/// A codec of one's own: the time, then the line.
template <>
struct runnel::pubsub::Codec<Review> {
  static std::string encode(const Review& review) {
    return std::string{reinterpret_cast<const char*>(&review.time), sizeof review.time} +
           review.line;
  }
  static Review decode(std::string_view bytes) {
    Review review;
    if (bytes.size() < sizeof review.time) throw std::runtime_error{"the record is no review"};
    std::memcpy(&review.time, bytes.data(), sizeof review.time);
    review.line = bytes.substr(sizeof review.time);
    return review;
  }
};
