#pragma once

#include <functional>
#include <set>
#include <string>

namespace runnel::tools::follow {

/// What the follower tells its user.
class Notices {
 public:
  explicit Notices(std::function<void(std::string_view)> say) : say_{std::move(say)} {}

  void say(std::string_view event) const { say_(event); }
  /// For a state that is met again and again. `subject` tells apart those with the same words.
  void say_once(const std::string& state, std::int64_t subject = 0) {
    constexpr std::size_t most_remembered = 100'000;
    if (said_.size() >= most_remembered) said_.clear();
    if (said_.emplace(std::hash<std::string>{}(state), subject).second) say_(state);
  }

 private:
  std::function<void(std::string_view)> say_;
  std::set<std::pair<std::size_t, std::int64_t>> said_;
};

}  // namespace runnel::tools::follow
