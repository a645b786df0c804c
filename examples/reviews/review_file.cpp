#include "review_file.h"

#include <simdjson.h>
#include <zlib.h>

#include <memory>
#include <optional>
#include <system_error>

namespace {

constexpr std::size_t chunk_bytes = std::size_t{256} << 10;
constexpr std::size_t max_line_bytes = std::size_t{16} << 20;

/// Visits each line, cut off just past the limit. Returns why it stopped early, if it did.
std::optional<std::string> for_each_line(gzFile file,
                                         const std::function<void(std::string&)>& visit) {
  std::string chunk(chunk_bytes, '\0');
  std::string line;
  for (int size = 0; (size = gzread(file, chunk.data(), chunk_bytes)) > 0;) {
    for (std::string_view rest{chunk.data(), static_cast<std::size_t>(size)};;) {
      const std::size_t end = rest.find('\n');
      line += rest.substr(0, std::min(end, max_line_bytes + 1 - line.size()));
      if (end == std::string_view::npos) break;
      visit(line);
      line.clear();
      rest.remove_prefix(end + 1);
    }
  }
  int status = Z_OK;
  const std::string_view why = gzerror(file, &status);
  if (status != Z_OK) return "cannot read on from here" + std::string{why.substr(why.rfind(": "))};
  if (!line.empty()) visit(line);
  return std::nullopt;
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
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file{gzopen(path.c_str(), "rbe"), gzclose};
  if (!file) throw std::system_error{errno, std::generic_category(), path};
  simdjson::dom::parser parser;
  std::uint64_t number = 0;
  const auto report = [&](const std::string& why) {
    on_bad_line(path + ':' + std::to_string(number) + ": " + why);
  };
  const auto cut_short = for_each_line(file.get(), [&](std::string& line) {
    ++number;
    if (line.starts_with("\xef\xbb\xbf")) line.erase(0, 3);
    if (line.ends_with('\r')) line.pop_back();
    if (line.find_first_not_of(" \t") == std::string::npos) return;
    std::int64_t time = 0;
    const std::string defect = parse_time(parser, line, time);
    defect.empty() ? on_review({time, line}) : report(defect);
  });
  ++number;
  if (cut_short) report(*cut_short);
}
