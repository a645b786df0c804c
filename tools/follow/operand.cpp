#include "tools/follow/operand.h"

#include <fnmatch.h>

#include <algorithm>

#include "stream/base/errors.h"

namespace runnel::tools::follow {
namespace {

namespace fs = std::filesystem;

bool has_wildcard(std::string_view text) {
  return text.find_first_of("*?[") != std::string_view::npos;
}

struct PatternWalk {
  /// `directory` ends in a slash.
  void walk(const std::string& directory, std::string_view pattern) {
    const std::size_t slash = pattern.find('/');
    const std::string part{pattern.substr(0, slash)};
    const std::string_view rest = slash == std::string_view::npos ? "" : pattern.substr(slash + 1);
    const bool is_literal =
        !has_wildcard(part) || FileStatus::of(directory + part).kind == FileStatus::Kind::directory;
    if (is_literal && !rest.empty()) return walk(directory + part + '/', rest);
    if (part == "**") walk(directory, rest.empty() ? "*" : rest);
    watched.try_emplace(directory, FileStatus::of(directory));
    std::error_code error;
    for (fs::directory_iterator entry{directory, error}; !error && entry != end(entry);
         entry.increment(error))
      visit(*entry, part, rest, pattern);
    if (error && error.value() != ENOENT && error.value() != ENOTDIR)
      found.problems.insert(file_error("list", directory, error.value()).what());
  }

  void visit(const fs::directory_entry& entry, const std::string& part, std::string_view rest,
             std::string_view pattern) {
    const std::string& path = entry.path().native();
    const std::string name{file_name_of(path)};
    if (name != part && ::fnmatch(part.c_str(), name.c_str(), FNM_PERIOD) != 0) return;
    std::error_code ignored;
    if (part == "**") {
      // Links are not followed here, since they can form a circle.
      if (!entry.is_symlink(ignored) && entry.is_directory(ignored)) walk(path + '/', pattern);
    } else if (rest.empty()) {
      found.names.insert(path);
      // A link's target can appear with no change in this directory.
      if (entry.is_symlink(ignored) && !entry.exists(ignored)) watched.try_emplace(path);
    } else if (entry.is_symlink(ignored) || entry.is_directory(ignored)) {
      walk(path + '/', rest);
    }
  }

  Watched& watched;
  Operand::Expansion found;
};

}  // namespace

bool has_changed(const Watched& watched) {
  return std::ranges::any_of(
      watched, [](const auto& entry) { return FileStatus::of(entry.first) != entry.second; });
}

Operand::Operand(const std::string& given) {
  if (given.empty()) throw Error{ErrorCode::invalid_argument, "cannot follow an empty path"};
  path_ = fs::absolute(given).lexically_normal();
  has_closing_slash_ = path_.ends_with('/');
  if (has_closing_slash_) path_.pop_back();
  const FileStatus::Kind kind = FileStatus::of(path_).kind;
  is_pattern_ = kind == FileStatus::Kind::absent && has_wildcard(given);
  if (kind == FileStatus::Kind::other) {
    throw make_error(ErrorCode::invalid_argument,
                     "cannot follow {}: it is not a regular file or a directory", quote(given));
  }
  if (given.find("://") != std::string::npos && kind == FileStatus::Kind::absent)
    throw make_error(ErrorCode::invalid_argument, "cannot follow {}: it is a URL", quote(given));
}

bool Operand::is_one_file() const {
  return !is_pattern_ && !has_closing_slash_ &&
         FileStatus::of(path_).kind != FileStatus::Kind::directory;
}

Operand::Expansion Operand::expand(Watched& watched) const {
  PatternWalk walk{watched};
  if (is_pattern_) {
    walk.walk("/", path_.substr(1) + (has_closing_slash_ ? "/*" : ""));
  } else {
    walk.walk(path_ + '/', "*");
  }
  return std::move(walk.found);
}

}  // namespace runnel::tools::follow
