#include "synthetic.h"

#include <array>
#include <fstream>
#include <random>

std::vector<std::string> write_synthetic_reviews(const std::filesystem::path& directory,
                                                 std::uint64_t count) {
  constexpr std::uint64_t files = 4;
  constexpr std::array words{"good",  "sturdy", "broke", "after",    "a",   "week",
                             "fits",  "well",   "cheap", "would",    "not", "buy",
                             "again", "works",  "as",    "described"};
  std::vector<std::string> paths;
  for (std::uint64_t index = 0; index < files; ++index) {
    std::mt19937_64 random{index};
    const std::string& path =
        paths.emplace_back(directory / ("synthetic-" + std::to_string(index) + ".json"));
    std::ofstream file{path, std::ios::binary};
    for (std::uint64_t number = index; number < count; number += files) {
      std::string text;
      for (std::uint64_t left = 10 + random() % 80; left > 0; --left)
        text.append(words.at(random() % words.size())).append(left > 1 ? " " : ".");
      file << R"({"reviewerID": "SYNTHETIC)" << number << R"(", "asin": "B)" << random() % 100'000
           << R"(", "helpful": [0, 0], "reviewText": ")" << text << R"(", "overall": )"
           << 1 + random() % 5 << R"(.0, "summary": "Synthetic", "unixReviewTime": )"
           << (13'900 + random() % 2'400) * 86'400 << "}\n";
    }
    if (!file.flush()) throw std::system_error{errno, std::generic_category(), path};
  }
  return paths;
}
