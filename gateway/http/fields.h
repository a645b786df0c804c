#pragma once

#include <runnel/topic.h>

#include "gateway/http/response.h"
#include "json_forms/draft.h"
#include "json_forms/json.h"

namespace runnel::gateway {

/// A JSON object from a request. Its getters throw invalid_argument with the field's name.
class Fields {
 public:
  explicit Fields(boost::json::value value);
  /// An object inside this one.
  [[nodiscard]] Fields inner(const boost::json::value& value) const;

  /// Refuses other names, so that a misspelt one does not pass for a default.
  void allow_only(const std::vector<std::string_view>& names) const;
  /// Null counts as absent.
  [[nodiscard]] const boost::json::value* find(std::string_view name) const;

  [[nodiscard]] std::optional<std::string> text(std::string_view name) const;
  [[nodiscard]] std::string required_text(std::string_view name) const;
  [[nodiscard]] std::optional<Timestamp> time(std::string_view name) const;
  [[nodiscard]] std::optional<std::uint64_t> number(std::string_view name, std::uint64_t least,
                                                    std::uint64_t most) const;
  [[nodiscard]] std::optional<bool> flag(std::string_view name) const;
  /// Empty if it is absent.
  [[nodiscard]] std::span<const boost::json::value> list(std::string_view name) const;
  /// Adds the record that these fields are.
  void add_to(json_forms::Draft& draft) const;
  /// The objects under `name`, or else this one alone.
  [[nodiscard]] std::vector<Fields> one_or_many(std::string_view name) const;

 private:
  explicit Fields(std::shared_ptr<const boost::json::value> value);

  std::shared_ptr<const boost::json::value> value_;
};

/// Throws Refusal unless it is JSON within the limits. Sets `memory_bytes` to what it takes.
boost::json::value parse_json(std::string_view text, std::size_t& memory_bytes);

/// The same for the first value of `text`, which it removes. If it throws, `text` starts at the
/// fault.
boost::json::value take_json(std::string_view& text, std::size_t& memory_bytes);

/// `refusal`, with the number of the line of `body` that `place` is in.
Refusal in_line(const Refusal& refusal, std::string_view body, const char* place);

/// "start", "end", an offset or a commit time.
From place_in(const Fields& fields, std::string_view name, From otherwise);

}  // namespace runnel::gateway
