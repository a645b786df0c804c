#pragma once

#include <map>

#include "gateway/http_guard.h"
#include "gateway/json.h"

namespace runnel::gateway {

/// A JSON object from a request. Its getters throw Refusal with the field's name.
class Fields {
 public:
  explicit Fields(boost::json::value value);
  /// An object inside this one.
  [[nodiscard]] Fields inner(const boost::json::value& value) const;

  /// Refuses other names, so that a misspelt one does not pass for a default.
  void allow_only(std::initializer_list<std::string_view> names) const;
  /// Null counts as absent.
  [[nodiscard]] const boost::json::value* find(std::string_view name) const;

  [[nodiscard]] std::optional<std::string> text(std::string_view name) const;
  [[nodiscard]] std::string required_text(std::string_view name) const;
  /// From `name`, or from `name`_base64.
  [[nodiscard]] std::optional<std::string> bytes(std::string_view name) const;
  [[nodiscard]] std::string required_bytes(std::string_view name) const;
  [[nodiscard]] std::optional<std::uint64_t> number(std::string_view name, std::uint64_t least,
                                                    std::uint64_t most) const;
  [[nodiscard]] std::optional<bool> flag(std::string_view name) const;
  /// Empty if it is absent.
  [[nodiscard]] std::span<const boost::json::value> list(std::string_view name) const;
  /// The objects under `name`, or else this one alone.
  [[nodiscard]] std::vector<Fields> one_or_many(std::string_view name) const;

 private:
  explicit Fields(std::shared_ptr<const boost::json::value> value);

  std::shared_ptr<const boost::json::value> value_;
};

/// A request that has found its route.
struct Call {
  Exchange& exchange;
  /// What stands for {} in the route's path, decoded.
  std::string name;
  std::map<std::string, std::string, std::less<>> query;

  /// An empty body is an empty object.
  [[nodiscard]] Fields fields() const;
  /// The same for the query, in which digits are numbers.
  [[nodiscard]] Fields parameters() const;
  // NOLINTNEXTLINE(modernize-use-nodiscard): few callers can do anything about a failure.
  bool answer(const boost::json::value& value, unsigned status = 200) const;
  void answer_nothing() const { exchange.respond({.status = 204}); }
};

struct Route {
  std::string_view method;
  /// A level {} matches any.
  std::string_view path;
  Needs needs;
  std::function<void(const Call&)> run;
};
using Routes = std::vector<Route>;

/// The cause, and a warning if the request may have had an effect.
std::string explain(const Error& error);

/// "start", "end" or an offset.
From place_in(const Fields& fields, std::string_view name, From otherwise);

}  // namespace runnel::gateway
