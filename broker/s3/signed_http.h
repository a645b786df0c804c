#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "broker/s3/s3_target.h"

namespace runnel::broker {

/// Makes signed requests to one bucket, and keeps their connections. Any thread may use it.
class SignedHttp {
 public:
  struct Request {
    std::string method;
    /// What follows the bucket. A query must be sorted and escaped, and each name needs its "=".
    std::string target;
    std::string_view body{};
    /// For a GET of a range: where that starts, and room for it.
    std::uint64_t first = 0;
    std::span<char> range{};

    /// Whether it completes an upload in parts.
    [[nodiscard]] bool joins_parts() const { return method == "POST" && !body.empty(); }
  };
  struct Answer {
    /// Why no whole answer came. Empty if one did.
    std::string breakdown;
    long status = 0;
    /// By their names in lower case.
    std::map<std::string, std::string> headers;
    /// Unless it went into the request's `range`.
    std::string body;
    std::size_t range_bytes = 0;
  };

  explicit SignedHttp(S3Target target);

  /// One attempt, which blocks.
  Answer send(const std::string& bucket_url, const Request& request);
  /// Ends all requests within a second, and all later ones.
  void cancel() { is_cancelled_ = true; }

 private:
  struct CloseHandle {
    void operator()(void* handle) const;
  };
  using Handle = std::unique_ptr<void, CloseHandle>;
  Handle take_handle();

  const S3Target target_;
  std::atomic<bool> is_cancelled_ = false;
  std::mutex mutex_;
  std::vector<Handle> idle_;
};

/// For a value in a query.
std::string escape_for_query(std::string_view text);

}  // namespace runnel::broker
