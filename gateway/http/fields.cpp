#include "gateway/http/fields.h"

#include <algorithm>
#include <boost/container/pmr/memory_resource.hpp>
#include <boost/json/parser.hpp>

#include "json_forms/loose_json.h"
#include "stream/base/errors.h"

namespace runnel::gateway {
namespace {

namespace json = boost::json;
using json_forms::bad_field;

/// Parsed JSON can be twenty times the size of its text.
class BoundedMemory final : public boost::container::pmr::memory_resource {
 public:
  explicit BoundedMemory(std::shared_ptr<std::size_t> used) : used_{std::move(used)} {}

 private:
  void* do_allocate(std::size_t bytes, std::size_t /*alignment*/) override {
    if (*used_ + bytes > http_limits::json_bytes) throw Refusal{413, "the JSON has too many parts"};
    *used_ += bytes;
    return ::operator new(bytes);
  }
  void do_deallocate(void* memory, std::size_t bytes, std::size_t /*alignment*/) override {
    *used_ -= bytes;
    ::operator delete(memory);
  }
  [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override {
    return this == &other;
  }

  std::shared_ptr<std::size_t> used_;
};

}  // namespace

Fields::Fields(json::value value) : Fields{std::make_shared<const json::value>(std::move(value))} {}

Fields::Fields(std::shared_ptr<const json::value> value) : value_{std::move(value)} {
  if (!value_->is_object()) throw Refusal{400, "a JSON object is expected"};
}

Fields Fields::inner(const json::value& value) const {
  return Fields{std::shared_ptr<const json::value>{value_, &value}};
}

void Fields::allow_only(const std::vector<std::string_view>& names) const {
  for (const auto& entry : value_->get_object()) {
    if (std::ranges::count(names, std::string_view{entry.key()}) == 0)
      throw bad_field(entry.key(), "is not known here");
  }
}

const json::value* Fields::find(std::string_view name) const {
  return json_forms::find(value_->get_object(), name);
}

std::optional<std::string> Fields::text(std::string_view name) const {
  const json::value* const value = find(name);
  if (value == nullptr) return std::nullopt;
  return std::string{json_forms::text_of(*value, name)};
}

std::string Fields::required_text(std::string_view name) const {
  if (auto value = text(name)) return std::move(*value);
  throw bad_field(name, "is missing");
}

std::optional<Timestamp> Fields::time(std::string_view name) const {
  const json::value* const value = find(name);
  if (value == nullptr) return std::nullopt;
  const auto parsed =
      value->is_string() ? json_forms::parse_time(value->get_string()) : std::nullopt;
  if (!parsed) throw bad_field(name, "must be a time such as 2026-03-01T14:30:00Z");
  return parsed;
}

void Fields::add_to(json_forms::Draft& draft) const {
  std::ignore = list("headers");  // For the limit on their number.
  draft.add(value_->get_object());
}

std::optional<std::uint64_t> Fields::number(std::string_view name, std::uint64_t least,
                                            std::uint64_t most) const {
  const json::value* const value = find(name);
  if (value == nullptr) return std::nullopt;
  return json_forms::number_of(*value, name, least, most);
}

std::optional<bool> Fields::flag(std::string_view name) const {
  const json::value* const value = find(name);
  if (value == nullptr) return std::nullopt;
  if (!value->is_bool()) throw bad_field(name, "must be true or false");
  return value->get_bool();
}

std::span<const json::value> Fields::list(std::string_view name) const {
  const json::value* const value = find(name);
  if (value == nullptr) return {};
  if (!value->is_array()) throw bad_field(name, "must be a list");
  if (value->get_array().size() > http_limits::records)
    throw Refusal{413,
                  fmt::format("{} has more than {} entries", quote(name), http_limits::records)};
  return {value->get_array().data(), value->get_array().size()};
}

std::vector<Fields> Fields::one_or_many(std::string_view name) const {
  if (find(name) == nullptr) return {*this};
  allow_only({name});
  std::vector<Fields> entries;
  for (const json::value& entry : list(name)) entries.push_back(inner(entry));
  return entries;
}

json::value take_json(std::string_view& text, std::size_t& memory_bytes) {
  json::parse_options options;
  options.max_depth = http_limits::json_depth;
  boost::system::error_code error;
  const auto used = std::make_shared<std::size_t>();
  const json::storage_ptr memory = json::make_shared_resource<BoundedMemory>(used);
  json::value value(memory);
  {
    json::parser parser{memory, options};
    parser.reset(memory);
    const std::string_view given = text;
    text.remove_prefix(parser.write_some(text, error));
    if (error == json::error::too_deep) throw Refusal{400, "the JSON is nested more than 32 deep"};
    if (error) {
      const std::size_t fault = given.size() - text.size();
      const std::string_view line = given.substr(0, given.find('\n', fault));
      throw Refusal{400, "the body is not valid JSON in UTF-8: " +
                             json_forms::why_not_strict_json(line, error.message())};
    }
    value = parser.release();
  }
  memory_bytes = *used;
  return value;
}

json::value parse_json(std::string_view text, std::size_t& memory_bytes) {
  std::string_view rest = text;
  try {
    json::value value = take_json(rest, memory_bytes);
    if (!rest.empty()) throw Refusal{400, "the body is not valid JSON in UTF-8: extra data"};
    return value;
  } catch (const Refusal& refusal) {
    throw in_line(refusal, text, rest.data());
  }
}

Refusal in_line(const Refusal& refusal, std::string_view body, const char* place) {
  return {refusal.status,
          fmt::format("{}, in line {}", refusal.what(), 1 + std::count(body.data(), place, '\n'))};
}

From place_in(const Fields& fields, std::string_view name, From otherwise) {
  const json::value* const value = fields.find(name);
  if (value == nullptr) return otherwise;
  if (!value->is_string()) return From::offset(*fields.number(name, 0, INT64_MAX));
  if (*value == "start") return From::start();
  if (*value == "end") return From::end();
  if (const auto time = json_forms::parse_time(value->get_string())) return From::time(*time);
  throw bad_field(name, "must be start, end, an offset or a time");
}

}  // namespace runnel::gateway
