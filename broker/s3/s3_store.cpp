#include "broker/s3/s3_store.h"

#include <sched.h>
#include <sys/resource.h>

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/property_tree/xml_parser.hpp>
#include <condition_variable>
#include <future>
#include <set>

#include "broker/s3/signed_http.h"
#include "stream/base/blocked_signals.h"
#include "stream/base/random.h"

namespace runnel::broker {
namespace {

using Document = boost::property_tree::ptree;

/// By Lane.
constexpr std::array<std::size_t, 3> lane_threads{8, 4, 3};
constexpr const char* listing_element = "ListBucketResult";
constexpr int attempts_when_unreachable = 4;
constexpr int attempts_when_busy = 8;
constexpr Duration first_retry_pause = 100ms;
/// Someone waits for a read, so no attempt at one starts later than this after its first has
/// failed.
constexpr Duration time_for_rereads = 10s;
constexpr Duration time_for_last_work = 2s;

/// Empty if it is not XML, as a proxy's answer may not be.
Document document_of(const std::string& body) try {
  // The spaces that keep a slow answer alive come before the declaration.
  std::istringstream text{body.substr(std::min(body.find('<'), body.size()))};
  Document document;
  boost::property_tree::read_xml(text, document);
  return document;
} catch (const boost::property_tree::xml_parser_error&) {
  return {};
}

/// Makes this thread take little from writers and live readers. With SCHED_IDLE it would get
/// nothing on a busy host, and the disk would fill.
void give_way() {
  const sched_param none{};
  ::sched_setscheduler(0, SCHED_BATCH, &none);
  ::setpriority(PRIO_PROCESS, 0, 10);
}

struct Attempt {
  SignedHttp::Answer answer;
  Document document = document_of(answer.body);
  /// Some errors come with the status 200.
  std::string code = document.get("Error.Code", "");

  [[nodiscard]] bool is_good() const {
    return answer.breakdown.empty() && answer.status / 100 == 2 && code.empty();
  }

  [[nodiscard]] int attempts_allowed() const {
    if (!answer.breakdown.empty()) return attempts_when_unreachable;
    const bool may_pass = answer.status == 408 || answer.status == 429 ||
                          (answer.status >= 500 && answer.status != 501) ||
                          code == "InternalError" || code == "SlowDown" ||
                          code == "ServiceUnavailable" || code == "RequestTimeout" ||
                          code == "OperationAborted" || code == "XAmzContentSHA256Mismatch";
    return may_pass ? attempts_when_busy : 1;
  }

  [[nodiscard]] std::string header(const std::string& name) const {
    const auto found = answer.headers.find(name);
    return found == answer.headers.end() ? "" : found->second;
  }

  [[nodiscard]] std::string cause() const {
    if (!answer.breakdown.empty()) return answer.breakdown;
    std::string text = fmt::format("it answers {}", answer.status);
    if (!code.empty()) text += fmt::format(" {}: {}", code, document.get("Error.Message", ""));
    if (const std::string region = header("x-amz-bucket-region");
        !region.empty() && (answer.status == 301 || answer.status == 400))
      text += fmt::format(" (the bucket's AWS_REGION is {})", region);
    return escape(text.substr(0, 400));
  }
};

class CurlStore final : public S3Store {
 public:
  explicit CurlStore(const S3Target& target) : target_{target}, http_{target} {
    const BlockedSignals blocked;
    for (std::size_t lane = 0; lane < lanes_.size(); ++lane)
      lanes_.at(lane).emplace(lane_threads.at(lane));
  }

  void cancel() override {
    http_.cancel();
    const std::lock_guard lock{mutex_};
    is_cancelled_ = true;
    cancelled_.notify_all();
  }

  void stop() override {
    for (auto& lane : lanes_) lane.reset();
  }

  void run(Lane lane, Task work) override {
    boost::asio::post(lanes_.at(raw(lane)).value(), [lane, work = std::move(work)] {
      if (lane == Lane::uploading) give_way();
      work();
    });
  }

  void run_last(Task work) override {
    std::future<void> ended = std::async(std::launch::async, std::move(work));
    if (ended.wait_for(time_for_last_work) == std::future_status::timeout) cancel();
    ended.get();
  }

  std::size_t get(const std::string& key, std::uint64_t first, std::span<char> bytes) override {
    const auto has_range = [&](const Attempt& one) {
      // A server may send all of a small object. A proxy may send its own page.
      if (const std::string type = one.header("content-type"); one.answer.status == 200)
        return first == 0 && !one.header("etag").empty() && !type.starts_with("text/") &&
               !type.ends_with("xml");
      return one.header("content-range")
          .starts_with(fmt::format("bytes {}-{}/", first, first + one.answer.range_bytes - 1));
    };
    const Attempt outcome = ask({"GET", path_of(key), {}, first, bytes}, "read",
                                {"NoSuchKey", "InvalidRange"}, has_range);
    if (outcome.code == "NoSuchKey")
      throw make_error(ErrorCode::damaged, "its object {}/{} is missing", target_.location, key);
    return outcome.answer.range_bytes;
  }

  void put(const std::string& key, std::string_view bytes) override {
    ask({"PUT", path_of(key), bytes}, "write to");
  }

  void remove(const std::string& key) override {
    ask({"DELETE", path_of(key)}, "delete from", {"NoSuchKey"});
  }

  std::map<std::string, std::uint64_t> list(const std::string& prefix) override {
    std::map<std::string, std::uint64_t> sizes;
    for (std::string token;;) {
      const Attempt listed = ask(listing(prefix, token), "list", {}, has_element(listing_element));
      const Document& page = listed.document.get_child(listing_element);
      for (const auto& [name, entry] : page) {
        const std::string key = name == "Contents" ? entry.get("Key", "") : "";
        if (key.starts_with(target_.prefix + prefix))
          sizes[key.substr(target_.prefix.size())] = entry.get("Size", std::uint64_t{});
      }
      if (page.get("IsTruncated", "") != "true") return sizes;
      const std::string next = page.get("NextContinuationToken", "");
      if (next.empty() || std::exchange(token, next) == next) {
        throw make_error(ErrorCode::cold_store_unavailable,
                         "cannot list the cold store {}: it gives only a part of the list",
                         target_.location);
      }
    }
  }

  std::string begin_upload(const std::string& key) override {
    const auto id_in = [](const Attempt& one) {
      return one.document.get("InitiateMultipartUploadResult.UploadId", "");
    };
    return id_in(ask({"POST", path_of(key) + "?uploads="}, "write to", {},
                     [&](const Attempt& one) { return !id_in(one).empty(); }));
  }

  std::string put_part(const std::string& key, const std::string& upload, std::size_t number,
                       std::string_view bytes) override {
    const std::string target =
        fmt::format("{}?partNumber={}&uploadId={}", path_of(key), number, escape_for_query(upload));
    return ask({"PUT", target, bytes}, "write to", {},
               [](const Attempt& one) { return !one.header("etag").empty(); })
        .header("etag");
  }

  void complete_upload(const std::string& key, const std::string& upload,
                       std::span<const std::string> tags) override {
    std::string parts;
    for (std::size_t index = 0; index < tags.size(); ++index) {
      parts += fmt::format("<Part><PartNumber>{}</PartNumber><ETag>{}</ETag></Part>", index + 1,
                           boost::property_tree::xml_parser::encode_char_entities(tags[index]));
    }
    const std::string body = "<CompleteMultipartUpload>" + parts + "</CompleteMultipartUpload>";
    // The upload is gone if an attempt has worked and its answer was lost.
    ask({"POST", path_of(key, upload), body}, "write to", {"NoSuchUpload"},
        has_element("CompleteMultipartUploadResult"));
  }

  void abort_uploads(const std::string& key) override {
    const std::string uploads = "ListMultipartUploadsResult";
    const Attempt listed =
        ask({"GET", "/?prefix=" + escape_for_query(target_.prefix + key) + "&uploads="},
            "list the uploads in", {}, has_element(uploads));
    for (const auto& [name, upload] : listed.document.get_child(uploads)) {
      if (name != "Upload" || upload.get("Key", "") != target_.prefix + key) continue;
      ask({"DELETE", path_of(key, upload.get("UploadId", ""))}, "end an upload in",
          {"NoSuchUpload"});
    }
  }

 private:
  /// Which of the target's URLs the service takes.
  enum class Style : std::uint8_t { unknown, first_choice, fallback };
  using IsWhole = std::function<bool(const Attempt&)>;

  static IsWhole has_element(const std::string& name) {
    return [name](const Attempt& one) { return one.document.count(name) > 0; };
  }

  [[nodiscard]] std::string path_of(const std::string& key) const {
    return '/' + target_.prefix + key;
  }
  [[nodiscard]] std::string path_of(const std::string& key, const std::string& upload) const {
    return path_of(key) + "?uploadId=" + escape_for_query(upload);
  }

  [[nodiscard]] SignedHttp::Request listing(const std::string& prefix,
                                            const std::string& token = "") const {
    const std::string place =
        token.empty() ? "" : "continuation-token=" + escape_for_query(token) + '&';
    return {"GET", fmt::format("/?{}list-type=2&prefix={}", place,
                               escape_for_query(target_.prefix + prefix))};
  }

  // Services refuse a bucket in the path with many different codes, so any refusal counts until
  // one request has worked.
  Attempt attempt(const SignedHttp::Request& request) {
    if (style_ != Style::fallback) {
      Attempt outcome{http_.send(target_.bucket_url, request)};
      if (style_ == Style::first_choice) return outcome;
      if (outcome.is_good() || outcome.code == "NoSuchKey") {
        style_ = Style::first_choice;
        return outcome;
      }
      const long kind = outcome.answer.status / 100;
      if ((kind != 3 && kind != 4) || !fallback_leads_to_the_bucket()) return outcome;
      style_ = Style::fallback;
    }
    return Attempt{http_.send(target_.fallback_url, request)};
  }

  // A server that ignores the host's name would take the start of a key for the bucket.
  bool fallback_leads_to_the_bucket() {
    const Attempt listed{http_.send(target_.fallback_url, listing("probe"))};
    return listed.is_good() &&
           listed.document.get(std::string{listing_element} + ".Name", "") == target_.bucket;
  }

  /// Returns an outcome that is good and whole, or has one of the `expected` codes.
  Attempt ask(const SignedHttp::Request& request, std::string_view action,
              const std::set<std::string>& expected = {}, const IsWhole& is_whole = {}) {
    Instant deadline = Instant::max();
    for (int attempts = 1;; ++attempts) {
      Attempt outcome = attempt(request);
      if (outcome.is_good() && is_whole && !is_whole(outcome))
        outcome.answer.breakdown = "its answer is not what was asked for";
      if (outcome.is_good() || expected.contains(outcome.code)) return outcome;
      if (attempts == 1 && !request.range.empty()) deadline = deadline_after(time_for_rereads);
      if (attempts >= outcome.attempts_allowed() || !pause_after(attempts, deadline)) {
        throw make_error(ErrorCode::cold_store_unavailable, "cannot {} the cold store {}: {}",
                         action, target_.location, outcome.cause());
      }
    }
  }

  /// Returns whether to try again. Chance keeps the threads that were throttled together apart.
  bool pause_after(int attempts, Instant deadline) {
    const Duration half = first_retry_pause * (1 << (attempts - 1)) / 2;
    const Instant end = deadline_after(half + Duration{random_id() % half.count()});
    std::unique_lock lock{mutex_};
    return end < deadline && !cancelled_.wait_until(lock, end, [this] { return is_cancelled_; });
  }

  const S3Target target_;
  std::atomic<Style> style_ = target_.fallback_url.empty() ? Style::first_choice : Style::unknown;
  SignedHttp http_;
  std::mutex mutex_;
  std::condition_variable cancelled_;
  bool is_cancelled_ = false;
  std::array<std::optional<boost::asio::thread_pool>, lane_threads.size()> lanes_;
};

}  // namespace

std::shared_ptr<S3Store> S3Store::open(const S3Target& target) {
  return std::make_shared<CurlStore>(target);
}

}  // namespace runnel::broker
