#include "tools/follow/kept_files.h"

#include "stream/base/errors.h"

namespace runnel::tools::follow {
namespace {

bool is_kept_in(FileContent& removed, MarkedFile& other) {
  if (other.mark.is_lost || !other.status.is_regular()) return false;
  const bool was_open = other.open_content.has_value();
  // A plain file of the same size may be the next run of a job that writes the same lines.
  const bool is_kept =
      (other.content().packing() != Packing::plain || other.status.size > removed.length()) &&
      is_start_of(removed, other.content());
  other.rest(was_open);
  return is_kept;
}

}  // namespace

std::size_t keep_files_of(const std::vector<Operand>& operands, KeptFiles& kept) {
  std::set<std::string> names;
  for (const Operand& operand : operands) {
    Watched unused;
    names.merge(operand.is_one_file() ? std::set{operand.path()} : operand.expand(unused).names);
  }
  for (const std::string& name : names) {
    const FileStatus status = FileStatus::of(name);
    if (!status.is_regular() || kept.contains({status.born, status.inode})) continue;
    // The follower reports a file that cannot be opened when it comes to it.
    std::ignore = attempt([&] {
      FileContent content{name, status};
      if (!content.is_one_too_many())
        kept.emplace(std::pair{status.born, status.inode}, KeptFile{name, std::move(content)});
    });
  }
  return names.size();
}

void adopt_removed_file(FileContent content, Lineage& lineage, Lineages& all, Notices& notices,
                        Moment now) try {
  const FileStatus status = content.status();
  Probes probes = probes_of(content.read(0, probed_bytes));
  bool has_lookalike = content.packing() == Packing::unsupported;
  for (auto& [name, other_lineage] : all) {
    for (MarkedFile& other : other_lineage.files) {
      if (probes.empty() || other.mark.probes.empty() ||
          !may_start_alike(probes, other.mark.probes))
        continue;
      if (is_kept_in(content, other)) return;
      has_lookalike = true;
    }
  }
  if (has_lookalike) {
    return notices.say(fmt::format(
        "a file that was {} while the broker was away is gone, and may have been a copy "
        "of another: any lines that only it held are not shipped",
        quote(lineage.name)));
  }
  const auto place = std::prev(lineage.files.end(), lineage.current() != nullptr ? 1 : 0);
  MarkedFile& file = *lineage.files.emplace(place, Mark{.modified = status.modified,
                                                        .size = status.size,
                                                        .role = Mark::Role::rotated,
                                                        .probes = std::move(probes)});
  file.attach(lineage.history.home.empty() ? lineage.name : lineage.history.home, status, now);
  file.open_content = std::move(content);
  if (lineage.is_new) lineage.history.horizon = status.modified;
  lineage.is_matched = lineage.is_matched || !lineage.is_given;
  lineage.is_unsaved = true;
} catch (const Unreadable& problem) {
  notices.say(fmt::format("{}: a removed file that was {} is not shipped", problem.what(),
                          quote(lineage.name)));
}

}  // namespace runnel::tools::follow
