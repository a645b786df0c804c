#include "gateway/listing.h"

#include <boost/json/serialize.hpp>

namespace runnel::gateway {
namespace {

constexpr std::size_t most_held_bytes = 1_MiB;

}  // namespace

Listing::Listing(const Call& call, std::string_view field)
    : exchange_{call.exchange},
      after_{call.query.contains("after") ? call.query.at("after") : ""},
      limit_{call.parameters().number("limit", 1, INT64_MAX).value_or(UINT64_MAX)},
      text_{fmt::format("{{\"{}\":[", field)} {}

bool Listing::add(const boost::json::value& entry) {
  if (count_++ > 0) text_ += ',';
  text_ += boost::json::serialize(entry);
  return (text_.size() < most_held_bytes || flush()) && count_ < limit_;
}

// After a failure the list is never closed, so no client can take a part of it for the whole.
bool Listing::flush() {
  if (!std::exchange(streaming_, true)) sound_ = exchange_.begin_stream("application/json");
  sound_ = sound_ && exchange_.stream(text_);
  text_.clear();
  return sound_;
}

void Listing::finish() {
  text_ += "]}\n";
  if (streaming_) {
    flush();
  } else {
    exchange_.respond({200, "application/json", std::move(text_)});
  }
}

}  // namespace runnel::gateway
