#pragma once

#include "gateway/call.h"

namespace runnel::gateway {

/// The answer {"FIELD": [...]} to a request that may have `after` and `limit`. A long one is sent
/// as it grows, so its length does not cost memory.
class Listing {
 public:
  Listing(const Call& call, std::string_view field);

  /// The name that the entries come after.
  [[nodiscard]] std::string_view after() const { return after_; }
  /// Returns whether more are wanted.
  bool add(const boost::json::value& entry);
  void finish();

 private:
  bool flush();

  Exchange& exchange_;
  std::string after_;
  std::uint64_t limit_;
  std::uint64_t count_ = 0;
  std::string text_;
  bool streaming_ = false;
  bool sound_ = true;
};

}  // namespace runnel::gateway
