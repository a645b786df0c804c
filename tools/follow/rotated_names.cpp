#include "tools/follow/rotated_names.h"

#include <algorithm>
#include <cctype>
#include <span>
#include <vector>

#include "tools/follow/file_status.h"

namespace runnel::tools::follow {
namespace {

bool is_alphanumeric(char letter) { return std::isalnum(static_cast<unsigned char>(letter)) != 0; }
bool is_number(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

/// Runs of letters and digits, and single characters of other kinds.
std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    const auto length = std::ranges::find_if_not(text, is_alphanumeric) - text.begin();
    words.push_back(text.substr(0, std::max<std::size_t>(length, 1)));
    text.remove_prefix(words.back().size());
  }
  return words;
}

std::string with_digits_masked(std::string_view word) {
  std::string masked;
  for (const char letter : word) {
    const bool is_digit = letter >= '0' && letter <= '9';
    if (!is_digit || !masked.ends_with('0')) masked += is_digit ? '0' : letter;
  }
  return masked;
}

bool is_hash(std::string_view word) {
  return word.size() >= 4 && word.find_first_not_of("0123456789abcdefABCDEF") == std::string::npos;
}

bool are_alike(std::string_view one, std::string_view other) {
  return with_digits_masked(one) == with_digits_masked(other) ||
         (one.size() == other.size() && is_hash(one) && is_hash(other));
}

bool is_stamp(std::string_view text) {
  return text.find_first_of(".-_") == 0 && text.find_first_of("0123456789") == 1 &&
         text.find_first_not_of("0123456789.-_:TZ") == std::string_view::npos;
}

std::size_t stem_end_of(std::string_view path) {
  const std::size_t dot = path.rfind('.');
  return dot != std::string_view::npos && dot > path.rfind('/') + 1 ? dot : path.size();
}

}  // namespace

std::string_view without_packing_suffix(std::string_view path) {
  for (const std::string_view suffix : {".gz", ".zst", ".xz", ".bz2", ".lz4", ".zip", ".Z"}) {
    if (path.ends_with(suffix)) return path.substr(0, path.size() - suffix.size());
  }
  return path;
}

bool ends_in_count(std::string_view path) {
  const std::string_view extension = path.substr(stem_end_of(path));
  return !extension.empty() && extension != ".0" && is_number(extension.substr(1));
}

std::string name_before_numbering(std::string_view path) {
  path = without_packing_suffix(path);
  const std::string_view name = path.substr(0, stem_end_of(path));
  const bool has_extension = stem_end_of(name) < name.size();
  return has_extension && ends_in_count(path) ? std::string{name} : "";
}

RotatedNames::RotatedNames(std::string followed, std::string_view example)
    : followed_{std::move(followed)}, stem_end_{stem_end_of(followed_)} {
  // A move to another directory is no part of the change of name.
  const bool is_renamed = file_name_of(example) != file_name_of(followed_);
  const std::string moved =
      is_renamed ? directory_of(example).append(file_name_of(followed_)) : followed_;
  const std::vector<std::string_view> all_own = words_of(moved);
  const std::vector<std::string_view> all_words = words_of(without_packing_suffix(example));
  std::span own{all_own};
  std::span words{all_words};
  for (; !own.empty() && !words.empty() && own[0] == words[0]; own = own.subspan(1)) {
    prefix_ += words[0];
    words = words.subspan(1);
  }
  while (!own.empty() && !words.empty() && own.back() == words.back()) {
    suffix_.insert(0, words.back());
    own = own.first(own.size() - 1);
    words = words.first(words.size() - 1);
  }
  for (const std::string_view word : words) varying_ += word;
}

std::optional<std::string_view> RotatedNames::varying_part(std::string_view path) const {
  path = without_packing_suffix(path);
  if (varying_.empty() || path.size() <= prefix_.size() + suffix_.size() ||
      !path.starts_with(prefix_) || !path.ends_with(suffix_))
    return std::nullopt;
  const std::string_view part =
      path.substr(prefix_.size(), path.size() - prefix_.size() - suffix_.size());
  const bool is_as_deep = std::ranges::count(part, '/') == std::ranges::count(varying_, '/');
  return is_as_deep ? std::optional{part} : std::nullopt;
}

bool RotatedNames::is_like_example(std::string_view path) const {
  const std::optional<std::string_view> part = varying_part(path);
  if (!part) return false;
  return std::ranges::equal(words_of(*part), words_of(varying_), are_alike);
}

bool RotatedNames::example_keeps_name() const {
  return !file_name_of(prefix_).empty() || suffix_.size() > followed_.size() - stem_end_;
}

Kinship RotatedNames::kinship_of(std::string_view path) const {
  const Kinship as_it_is = kinship_in_place(path);
  const std::string_view directory{followed_.data(), followed_.rfind('/') + 1};
  if (path.rfind('/') < directory.size() || !path.starts_with(directory) ||
      without_packing_suffix(file_name_of(path)) == file_name_of(followed_))
    return as_it_is;
  // It lies in a subdirectory.
  return std::max(as_it_is, kinship_in_place(std::string{directory}.append(file_name_of(path))));
}

Kinship RotatedNames::kinship_in_place(std::string_view path) const {
  const std::string_view followed = followed_;
  const std::string_view extension = followed.substr(stem_end_);
  path = without_packing_suffix(path);
  const bool has_stem = path.starts_with(followed.substr(0, stem_end_));
  // No rotation moves app.log.1 to app.log.0, which is the live file of such a series.
  if (has_stem && ends_in_count(followed) && path.substr(stem_end_) == ".0") return Kinship::none;
  std::string_view infix;
  if (has_stem && path.substr(stem_end_).ends_with(extension))
    infix = path.substr(stem_end_, path.size() - followed.size());
  constexpr std::size_t shortest_date = 9;
  if (path.starts_with(followed) &&
      (path.size() == followed.size() || is_stamp(path.substr(followed.size()))))
    return Kinship::stamped;
  if (is_stamp(infix) && infix.size() >= shortest_date) return Kinship::stamped;
  if (is_like_example(path)) return Kinship::learned;
  // The current file may have a number itself, as app.log.0 has.
  if (has_stem && is_stamp(extension)) infix = path.substr(stem_end_);
  if (is_stamp(infix) && infix.size() <= 4) return Kinship::numbered;
  // Where rotation adds only a stamp, a word in its place is no sign.
  const bool adds_words = std::ranges::any_of(
      varying_, [](char letter) { return is_alphanumeric(letter) && letter > '9'; });
  if (adds_words && varying_part(path)) return Kinship::loose;
  const bool ends_word =
      has_stem && (path.size() == stem_end_ || !is_alphanumeric(path[stem_end_]));
  return ends_word ? Kinship::stem : Kinship::none;
}

std::optional<unsigned> RotatedNames::number_of(std::string_view path) const {
  const std::optional<std::string_view> part = varying_part(path);
  if (!part || !is_like_example(path)) return std::nullopt;
  const std::string digits{part->substr(is_alphanumeric(part->front()) ? 0 : 1)};
  if (!is_number(digits) || digits.size() > 9) return std::nullopt;
  return static_cast<unsigned>(std::stoul(digits));
}

std::optional<unsigned> RotatedNames::example_number() const {
  const std::optional<unsigned> number = number_of(prefix_ + varying_ + suffix_);
  const bool is_count =
      number && *number < 1000 && with_number(*number) == prefix_ + varying_ + suffix_;
  return is_count ? number : std::nullopt;
}

std::string RotatedNames::with_number(unsigned number) const {
  return prefix_ + varying_.substr(0, is_alphanumeric(varying_[0]) ? 0 : 1) +
         std::to_string(number) + suffix_;
}

std::optional<std::pair<std::string, std::string>> RotatedNames::varying_directory() const {
  const std::size_t slash = suffix_.find('/');
  if (slash == std::string::npos || varying_.empty() || varying_.find('/') != std::string::npos)
    return std::nullopt;
  return std::pair{directory_of(prefix_), suffix_.substr(slash + 1)};
}

}  // namespace runnel::tools::follow
