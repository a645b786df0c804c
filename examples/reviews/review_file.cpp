#include "review_file.h"

#include <simdjson.h>
#include <zlib.h>

#include <fstream>
#include <optional>
#include <span>
#include <system_error>

namespace {

constexpr std::size_t chunk_bytes = std::size_t{256} << 10;
constexpr std::size_t max_line_bytes = std::size_t{16} << 20;

using Visit = std::function<void(std::string_view)>;

/// zlib's own gzread() would stop without a word at a member whose header is damaged.
class Unzipper {
 public:
  Unzipper() {
    if (inflateInit2(&stream_, 16 + MAX_WBITS) != Z_OK) throw std::bad_alloc{};
  }
  Unzipper(const Unzipper&) = delete;
  Unzipper& operator=(const Unzipper&) = delete;
  ~Unzipper() { inflateEnd(&stream_); }

  /// Returns false for damage.
  bool feed(std::span<char> bytes, const Visit& visit) {
    stream_.next_in = reinterpret_cast<Bytef*>(bytes.data());
    stream_.avail_in = static_cast<uInt>(bytes.size());
    do {
      if (status_ == Z_STREAM_END) inflateReset(&stream_);
      stream_.next_out = reinterpret_cast<Bytef*>(text_.data());
      stream_.avail_out = chunk_bytes;
      status_ = inflate(&stream_, Z_NO_FLUSH);
      visit({text_.data(), chunk_bytes - stream_.avail_out});
      if (status_ != Z_OK && status_ != Z_STREAM_END && status_ != Z_BUF_ERROR) return false;
    } while (stream_.avail_in > 0 || (stream_.avail_out == 0 && status_ != Z_STREAM_END));
    return true;
  }
  [[nodiscard]] bool ended() const { return status_ == Z_STREAM_END; }

 private:
  z_stream stream_{};
  int status_ = Z_OK;
  std::string text_ = std::string(chunk_bytes, '\0');
};

/// Returns whether it reached a sound end.
bool for_each_chunk(std::istream& file, const Visit& visit) {
  std::string chunk(chunk_bytes, '\0');
  std::optional<Unzipper> unzipper;
  for (bool first = true; file.read(chunk.data(), chunk_bytes).gcount() > 0; first = false) {
    const auto size = static_cast<std::size_t>(file.gcount());
    if (first && chunk.starts_with("\x1f\x8b")) unzipper.emplace();
    if (!unzipper) {
      visit({chunk.data(), size});
    } else if (!unzipper->feed({chunk.data(), size}, visit)) {
      return false;
    }
  }
  return !file.bad() && (!unzipper || unzipper->ended());
}

/// The same by line, each cut off just past the limit.
bool for_each_line(std::istream& file, const std::function<void(std::string&)>& visit) {
  std::string line;
  const bool sound = for_each_chunk(file, [&](std::string_view rest) {
    while (true) {
      const std::size_t end = rest.find('\n');
      line += rest.substr(0, std::min(end, max_line_bytes + 1 - line.size()));
      if (end == std::string_view::npos) return;
      visit(line);
      line.clear();
      rest.remove_prefix(end + 1);
    }
  });
  if (sound && !line.empty()) visit(line);
  return sound;
}

/// Returns what is wrong with the line, or else sets `time`.
std::string parse_time(simdjson::dom::parser& parser, const std::string& line, std::int64_t& time) {
  if (line.size() > max_line_bytes) return "the line is longer than 16 MiB";
  if (line.starts_with("\xff\xfe") || line.starts_with("\xfe\xff")) return "UTF-16, not UTF-8";
  simdjson::dom::element review;
  if (const auto error = parser.parse(line).get(review); error != simdjson::SUCCESS)
    return std::string{"not JSON: "} + simdjson::error_message(error);
  return review["unixReviewTime"].get(time) == simdjson::SUCCESS
             ? ""
             : "it has no whole number as unixReviewTime";
}

}  // namespace

void read_reviews(const std::string& path, const std::function<void(Review)>& on_review,
                  const std::function<void(const std::string&)>& on_bad_line) {
  std::ifstream file{path, std::ios::binary};
  if (!file) throw std::system_error{errno, std::generic_category(), path};
  simdjson::dom::parser parser;
  std::uint64_t number = 0;
  const auto report = [&](const std::string& why) {
    on_bad_line(path + ':' + std::to_string(number) + ": " + why);
  };
  const bool sound = for_each_line(file, [&](std::string& line) {
    ++number;
    if (line.starts_with("\xef\xbb\xbf")) line.erase(0, 3);
    if (line.ends_with('\r')) line.pop_back();
    if (line.find_first_not_of(" \t") == std::string::npos) return;
    std::int64_t time = 0;
    const std::string defect = parse_time(parser, line, time);
    defect.empty() ? on_review({time, line}) : report(defect);
  });
  ++number;
  if (!sound) report("cannot read on from here: the file is damaged or cut short");
}
