#include "broker/s3/s3_store.h"

#include <sched.h>
#include <sys/resource.h>

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/property_tree/xml_parser.hpp>
#include <condition_variable>
#include <set>

#include "broker/s3/signed_http.h"
#include "stream/base/blocked_signals.h"
#include "stream/base/random.h"

namespace runnel::broker {
namespace {

using Document = boost::property_tree::ptree;

/// By Lane.
constexpr std::array<std::size_t, 3> lane_threads{8, 4, 2};
constexpr int attempts_when_unreachable = 4;
constexpr int attempts_when_busy = 8;
constexpr Duration first_retry_pause = 100ms;
/// No attempt starts later than this.
constexpr Duration time_for_retries = 10s;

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
  explicit CurlStore(const S3Target& target)
      : location_{target.location}, prefix_{target.prefix}, http_{target} {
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
      throw make_error(ErrorCode::damaged, "its object {}/{} is missing", location_, key);
    return outcome.answer.range_bytes;
  }

  void put(const std::string& key, std::string_view bytes) override {
    ask({"PUT", path_of(key), bytes}, "write to");
  }

  void remove(const std::string& key) override {
    ask({"DELETE", path_of(key)}, "delete from", {"NoSuchKey"});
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
    const std::string list = "ListMultipartUploadsResult";
    const Attempt listed = ask({"GET", "/?prefix=" + escape_for_query(prefix_ + key) + "&uploads="},
                               "list the uploads in", {}, has_element(list));
    for (const auto& [name, upload] : listed.document.get_child(list)) {
      if (name != "Upload" || upload.get("Key", "") != prefix_ + key) continue;
      ask({"DELETE", path_of(key, upload.get("UploadId", ""))}, "end an upload in",
          {"NoSuchUpload"});
    }
  }

 private:
  using IsWhole = std::function<bool(const Attempt&)>;

  static IsWhole has_element(const std::string& name) {
    return [name](const Attempt& one) { return one.document.count(name) > 0; };
  }

  [[nodiscard]] std::string path_of(const std::string& key) const { return '/' + prefix_ + key; }
  [[nodiscard]] std::string path_of(const std::string& key, const std::string& upload) const {
    return path_of(key) + "?uploadId=" + escape_for_query(upload);
  }

  /// Returns an outcome that is good and whole, or has one of the `expected` codes.
  Attempt ask(const SignedHttp::Request& request, std::string_view action,
              const std::set<std::string>& expected = {}, const IsWhole& is_whole = {}) {
    const Instant deadline = deadline_after(time_for_retries);
    for (int attempts = 1;; ++attempts) {
      Attempt outcome{http_.send(request)};
      if (outcome.is_good() && is_whole && !is_whole(outcome))
        outcome.answer.breakdown = "its answer is not what was asked for";
      if (outcome.is_good() || expected.contains(outcome.code)) return outcome;
      if (attempts >= outcome.attempts_allowed() || !pause_after(attempts, deadline)) {
        throw make_error(ErrorCode::cold_store_unavailable, "cannot {} the cold store {}: {}",
                         action, location_, outcome.cause());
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

  const std::string location_;
  const std::string prefix_;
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
