#pragma once

#include <deque>

#include "json_forms/draft.h"
#include "tools/cli/record_options.h"

namespace runnel::tools {

/// How `produce` makes a record of a line.
struct LineFormat {
  bool json = false;
  std::string key_separator;
  RecordOptions record;
  std::optional<std::uint32_t> partition;
  /// Whether a line of `consume --json` goes to the partition that it came from.
  bool keeps_partitions = true;

  [[nodiscard]] bool is_text() const { return json || !key_separator.empty(); }
};

class LineParser {
 public:
  explicit LineParser(const LineFormat& format) : format_{format} {}

  /// Nothing for a line that has no record. It is good for as long as the line is, until clear().
  /// Throws invalid_argument.
  std::optional<Record> parse(std::string_view line);
  void clear();

  /// How many partitions the topic of the last line had, if the line says so.
  [[nodiscard]] std::optional<std::uint32_t> source_partitions() const {
    return source_partitions_;
  }
  /// Throws out_of_range, with the remedies, unless the topic has the record's partition.
  void check_fit(const Record& record, const TopicInfo& topic) const;

 private:
  [[nodiscard]] std::optional<Record> split_key(std::string_view line) const;
  std::optional<Record> parse_json(std::string_view line);

  const LineFormat& format_;
  json_forms::Draft draft_;
  std::deque<std::vector<Header>> headers_;
  std::optional<std::uint32_t> source_partitions_;
};

}  // namespace runnel::tools
