#include <runnel/pattern.h>

#include <algorithm>
#include <optional>
#include <tuple>

#include "stream/base/names.h"

namespace runnel {
namespace {

/// The levels that are left. No level is empty, so empty text means none.
struct Levels {
  std::string_view rest;

  [[nodiscard]] std::string_view first() const { return rest.substr(0, rest.find('/')); }
  void pop() { rest.remove_prefix(std::min(rest.size(), first().size() + 1)); }
};

}  // namespace

bool topic_matches(std::string_view pattern, std::string_view topic) {
  Levels wanted{pattern};
  Levels given{topic};
  // Only the last `*` need ever take more: whatever an earlier one could take, it can too.
  std::optional<std::pair<Levels, Levels>> after_star;
  while (!given.rest.empty()) {
    if (wanted.first() == "*") {
      wanted.pop();
      after_star = {wanted, given};
    } else if (wanted.first() == "+" || wanted.first() == given.first()) {
      wanted.pop();
      given.pop();
    } else if (after_star) {
      after_star->second.pop();
      std::tie(wanted, given) = *after_star;
    } else {
      return false;
    }
  }
  while (wanted.first() == "*") wanted.pop();
  return wanted.rest.empty();
}

}  // namespace runnel
