#include "broker/s3/signed_http.h"

#include <curl/curl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>
#include <runnel/units.h>

#include <boost/algorithm/string/case_conv.hpp>

#include "stream/base/errors.h"

namespace runnel::broker {
namespace {

constexpr long connect_seconds = 5;
// A transfer that is slower than this for so long has stalled.
constexpr long least_bytes_per_second = 1024;
constexpr long stall_seconds = 10;
// Amazon may take minutes to join parts, and meanwhile sends only a space now and then.
constexpr long joining_stall_seconds = 300;
constexpr long longest_read_seconds = 120;
constexpr std::size_t longest_document = 4_MiB;

struct Transfer {
  CURL* handle;
  const SignedHttp::Request& request;
  const std::atomic<bool>& is_cancelled;
  SignedHttp::Answer answer{};
};

std::size_t take_body(const char* data, std::size_t /*one*/, std::size_t size, void* state) {
  auto& [handle, request, is_cancelled, answer] = *static_cast<Transfer*>(state);
  curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &answer.status);
  if (request.range.empty() || answer.status / 100 != 2) {
    answer.body.append(data, size);
    return answer.body.size() <= longest_document ? size : 0;
  }
  if (size > request.range.size() - answer.range_bytes) {
    answer.breakdown = "it sends more than the range that was asked for";
    return 0;
  }
  std::copy_n(data, size,
              &request.range[std::exchange(answer.range_bytes, answer.range_bytes + size)]);
  return size;
}

int is_to_stop(void* state, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  return static_cast<Transfer*>(state)->is_cancelled ? 1 : 0;
}

std::string sha256_of(std::string_view bytes) {
  std::array<unsigned char, 32> digest{};
  EVP_Digest(bytes.data(), bytes.size(), digest.data(), nullptr, EVP_sha256(), nullptr);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

using HeaderList = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

HeaderList headers_of(const SignedHttp::Request& request, const S3Target& target) {
  HeaderList list{nullptr, curl_slist_free_all};
  const auto add = [&](const std::string& line) {
    list.reset(curl_slist_append(list.release(), line.c_str()));
  };
  // S3 refuses a body that does not have this hash, which the signature covers.
  add("x-amz-content-sha256: " + sha256_of(request.body));
  if (!target.session_token.empty()) add("x-amz-security-token: " + target.session_token);
  // An object in parts gets the type of the request that begins it.
  if (request.method == "PUT" || request.method == "POST")
    add(request.joins_parts() ? "Content-Type: application/xml"
                              : "Content-Type: application/octet-stream");
  return list;
}

void set_request(CURL* handle, const SignedHttp::Request& request) {
  curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, request.method.c_str());
  if (request.method == "PUT" || request.method == "POST") {
    curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE, curl_off_t{std::ssize(request.body)});
    curl_easy_setopt(handle, CURLOPT_POSTFIELDS, request.body.empty() ? "" : request.body.data());
  }
  if (!request.range.empty()) {
    const std::uint64_t last = request.first + request.range.size() - 1;
    curl_easy_setopt(handle, CURLOPT_TIMEOUT, longest_read_seconds);
    curl_easy_setopt(handle, CURLOPT_RANGE, fmt::format("{}-{}", request.first, last).c_str());
  }
  curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, connect_seconds);
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, least_bytes_per_second);
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME,
                   request.joins_parts() ? joining_stall_seconds : stall_seconds);
  curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, static_cast<long>(512_KiB));
  curl_easy_setopt(handle, CURLOPT_UPLOAD_BUFFERSIZE, static_cast<long>(512_KiB));
}

}  // namespace

SignedHttp::SignedHttp(S3Target target) : target_{std::move(target)} {
  curl_global_init(CURL_GLOBAL_DEFAULT);
}

void SignedHttp::CloseHandle::operator()(void* handle) const { curl_easy_cleanup(handle); }

SignedHttp::Handle SignedHttp::take_handle() {
  const std::lock_guard lock{mutex_};
  if (idle_.empty()) return Handle{curl_easy_init()};
  Handle handle = std::move(idle_.back());
  idle_.pop_back();
  return handle;
}

SignedHttp::Answer SignedHttp::send(const std::string& bucket_url, const Request& request) {
  Handle owned = take_handle();
  CURL* const handle = owned.get();
  Transfer transfer{handle, request, is_cancelled_};
  const HeaderList headers = headers_of(request, target_);
  std::array<char, CURL_ERROR_SIZE> reason{};
  set_request(handle, request);
  curl_easy_setopt(handle, CURLOPT_URL, (bucket_url + request.target).c_str());
  curl_easy_setopt(handle, CURLOPT_AWS_SIGV4, ("aws:amz:" + target_.region + ":s3").c_str());
  curl_easy_setopt(handle, CURLOPT_USERNAME, target_.key_id.c_str());
  curl_easy_setopt(handle, CURLOPT_PASSWORD, target_.secret.c_str());
  if (!target_.authorities_file.empty()) {
    curl_easy_setopt(handle, CURLOPT_CAINFO, target_.authorities_file.c_str());
    // libcurl would also trust the system's directory of certificates.
    curl_easy_setopt(handle, CURLOPT_CAPATH, static_cast<const char*>(nullptr));
  }
  curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, take_body);
  curl_easy_setopt(handle, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, is_to_stop);
  curl_easy_setopt(handle, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, reason.data());

  Answer& answer = transfer.answer;
  const CURLcode code = is_cancelled_ ? CURLE_ABORTED_BY_CALLBACK : curl_easy_perform(handle);
  if (code != CURLE_OK && answer.breakdown.empty())
    answer.breakdown = escape(reason[0] != '\0' ? reason.data() : curl_easy_strerror(code));
  curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &answer.status);
  for (curl_header* header = nullptr;
       code == CURLE_OK &&
       (header = curl_easy_nextheader(handle, CURLH_HEADER, -1, header)) != nullptr;)
    answer.headers[boost::to_lower_copy(std::string{header->name})] = header->value;
  curl_easy_reset(handle);
  const std::lock_guard lock{mutex_};
  if (owned) idle_.push_back(std::move(owned));
  return std::move(answer);
}

std::string escape_for_query(std::string_view text) {
  const std::unique_ptr<char, decltype(&curl_free)> escaped{
      curl_easy_escape(nullptr, std::string{text}.c_str(), 0), curl_free};
  return escaped.get();
}

}  // namespace runnel::broker
