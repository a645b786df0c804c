#include "broker/s3/s3_target.h"

#include <algorithm>

#include "stream/base/environment.h"
#include "stream/base/errors.h"
#include "stream/base/small_files.h"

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

/// Empty for Amazon's.
std::string custom_endpoint() {
  std::string endpoint = aws_variable("AWS_ENDPOINT_URL_S3", aws_variable("AWS_ENDPOINT_URL"));
  if (endpoint.empty()) return endpoint;
  endpoint.erase(endpoint.find_last_not_of('/') + 1);
  if (!(endpoint.starts_with("http://") || endpoint.starts_with("https://")) ||
      !is_plain_name(endpoint, "-._:/[]")) {
    throw Error{ErrorCode::invalid_argument,
                "AWS_ENDPOINT_URL must be like https://HOST or http://HOST:PORT"};
  }
  return endpoint;
}

/// Empty if the endpoint is an IP address, or the bucket's name cannot be part of a host's.
std::string url_with_bucket_in_host(std::string endpoint, const std::string& bucket) {
  const std::size_t start = endpoint.find("//") + 2;
  const std::string host = endpoint.substr(start, endpoint.find_first_of(":/", start) - start);
  const bool is_address =
      host.starts_with('[') || host.find_first_not_of("0123456789.") == std::string::npos;
  const auto is_foreign = [](char one) { return one == '_' || (one >= 'A' && one <= 'Z'); };
  if (is_address || std::ranges::any_of(bucket, is_foreign)) return {};
  return endpoint.insert(start, bucket + '.');
}

void choose_urls(S3Target& target) {
  const std::string custom = custom_endpoint();
  const std::string amazon = fmt::format("https://s3.{}.amazonaws.com{}", target.region,
                                         target.region.starts_with("cn-") ? ".cn" : "");
  const std::string& endpoint = custom.empty() ? amazon : custom;
  const std::string in_host = url_with_bucket_in_host(endpoint, target.bucket);
  const std::string style = aws_variable("AWS_S3_ADDRESSING_STYLE", "auto");
  target.bucket_url = endpoint + '/' + target.bucket;
  if (style == "virtual") {
    if (in_host.empty()) {
      throw Error{ErrorCode::invalid_argument,
                  "AWS_S3_ADDRESSING_STYLE=virtual needs an endpoint that is no IP address, and a "
                  "bucket with no capital or _ in its name"};
    }
    target.bucket_url = in_host;
  } else if (style == "auto" && !custom.empty()) {
    // Most servers that people run themselves have no DNS name or certificate for each bucket.
    target.fallback_url = in_host;
  } else if (style == "auto") {
    // Amazon's certificate covers no name with a dot.
    if (!in_host.empty() && target.bucket.find('.') == std::string::npos)
      target.bucket_url = in_host;
  } else if (style != "path") {
    throw make_error(ErrorCode::invalid_argument,
                     "AWS_S3_ADDRESSING_STYLE is {}, and must be auto, path or virtual",
                     quote(style));
  }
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
      .bucket = bucket,
      .prefix = whole.substr(bucket.size() + 1),
      .region = aws_variable("AWS_REGION", aws_variable("AWS_DEFAULT_REGION", "us-east-1")),
      .key_id = aws_variable("AWS_ACCESS_KEY_ID"),
      .secret = aws_variable("AWS_SECRET_ACCESS_KEY"),
      .session_token = aws_variable("AWS_SESSION_TOKEN"),
      .authorities_file = aws_variable("AWS_CA_BUNDLE")};
  refuse_url("AWS_CA_BUNDLE", target.authorities_file);
  if (target.key_id.empty() || target.secret.empty()) {
    throw Error{ErrorCode::invalid_argument,
                "a cold store needs the variables AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"};
  }
  if (!is_plain_name(target.region, "-_"))
    throw make_error(ErrorCode::invalid_argument, "AWS_REGION cannot be {}", quote(target.region));
  choose_urls(target);
  return target;
}

}  // namespace runnel::broker
