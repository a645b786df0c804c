#include "broker/s3/s3_target.h"

#include <algorithm>

#include "stream/base/environment.h"
#include "stream/base/errors.h"

namespace runnel::broker {
namespace {

// S3 takes keys of 1,024 bytes.
constexpr std::size_t longest_location = 900;

// These need no escaping, about which libcurl's versions and S3's servers disagree.
bool is_plain_name(std::string_view name, std::string_view others) {
  return std::ranges::all_of(name, [&](char one) {
    return (one >= 'a' && one <= 'z') || (one >= 'A' && one <= 'Z') || (one >= '0' && one <= '9') ||
           others.find(one) != std::string_view::npos;
  });
}

// A file of variables that was saved on Windows leaves a carriage return behind each.
std::string aws_variable(const char* name, const std::string& otherwise = "") {
  std::string value = environment(name);
  value.erase(value.find_last_not_of(" \t\r\n") + 1);
  if (std::ranges::any_of(value, [](char one) { return one >= 0 && one < ' '; }))
    throw make_error(ErrorCode::invalid_argument, "{} has a control character", name);
  return value.empty() ? otherwise : value;
}

std::string url_of_bucket(const std::string& bucket, const std::string& region) {
  std::string endpoint = aws_variable("AWS_ENDPOINT_URL_S3", aws_variable("AWS_ENDPOINT_URL"));
  if (endpoint.empty()) {
    const std::string host =
        fmt::format("s3.{}.amazonaws.com{}", region, region.starts_with("cn-") ? ".cn" : "");
    // Amazon's certificate covers no name with a dot.
    return bucket.find('.') == std::string::npos ? fmt::format("https://{}.{}", bucket, host)
                                                 : fmt::format("https://{}/{}", host, bucket);
  }
  endpoint.erase(endpoint.find_last_not_of('/') + 1);
  if (!(endpoint.starts_with("http://") || endpoint.starts_with("https://")) ||
      !is_plain_name(endpoint, "-._:/[]")) {
    throw Error{ErrorCode::invalid_argument,
                "AWS_ENDPOINT_URL must be like https://HOST or http://HOST:PORT"};
  }
  return endpoint + '/' + bucket;
}

}  // namespace

S3Target S3Target::of(std::string_view url) {
  constexpr std::string_view scheme = "s3://";
  const std::string path{url.substr(std::min(scheme.size(), url.size()))};
  const std::string whole = path.substr(0, path.find_last_not_of('/') + 1) + '/';
  const auto has = [&](const char* part) { return ('/' + whole).find(part) != std::string::npos; };
  if (!url.starts_with(scheme) || !is_plain_name(whole, "-._/") || has("//") || has("/./") ||
      has("/../") || url.size() > longest_location) {
    throw Error{ErrorCode::invalid_argument,
                "`cold_store` must be like s3://BUCKET/PREFIX, in letters, digits and - . _ /"};
  }
  const std::string bucket = whole.substr(0, whole.find('/'));
  S3Target target{
      .location = std::string{scheme} + whole.substr(0, whole.size() - 1),
      .prefix = whole.substr(bucket.size() + 1),
      .region = aws_variable("AWS_REGION", aws_variable("AWS_DEFAULT_REGION", "us-east-1")),
      .key_id = aws_variable("AWS_ACCESS_KEY_ID"),
      .secret = aws_variable("AWS_SECRET_ACCESS_KEY"),
      .session_token = aws_variable("AWS_SESSION_TOKEN"),
      .authorities_file = aws_variable("AWS_CA_BUNDLE")};
  if (target.key_id.empty() || target.secret.empty()) {
    throw Error{ErrorCode::invalid_argument,
                "a cold store needs the variables AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"};
  }
  if (!is_plain_name(target.region, "-_"))
    throw make_error(ErrorCode::invalid_argument, "AWS_REGION cannot be {}", quote(target.region));
  target.bucket_url = url_of_bucket(bucket, target.region);
  return target;
}

}  // namespace runnel::broker
