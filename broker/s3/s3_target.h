#pragma once

#include <string>

namespace runnel::broker {

/// Where a cold store is, and how to get in.
struct S3Target {
  /// Takes s3://BUCKET/PREFIX, and the rest from the AWS_* variables. Throws invalid_argument.
  static S3Target of(std::string_view url);

  /// s3://BUCKET/PREFIX, always spelled alike.
  std::string location;
  std::string bucket;
  /// It does not end with a slash.
  std::string bucket_url;
  /// With the bucket in the host's name, for a service that turns out to refuse `bucket_url`. Empty
  /// if there is no choice.
  std::string fallback_url;
  /// Empty, or it ends with a slash.
  std::string prefix;
  std::string region;
  std::string key_id;
  std::string secret;
  std::string session_token;
  std::string authorities_file;
};

}  // namespace runnel::broker
