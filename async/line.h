#pragma once

#include <map>

#include "async/waiting.h"

namespace runnel::async {

/// Lets coroutines pass a point in the order of their numbers, however long each takes to get
/// there.
class Line {
 public:
  /// For as long as it lives, those with higher numbers wait.
  class Place {
   public:
    Place(std::shared_ptr<Line> line, std::uint64_t number)
        : line_{std::move(line)}, entry_{line_->places_.try_emplace(number).first} {}
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;
    ~Place() {
      line_->places_.erase(entry_);
      if (!line_->places_.empty()) line_->places_.begin()->second.notify_all();
    }

    [[nodiscard]] bool is_first() const { return entry_ == line_->places_.begin(); }
    /// Ask is_first() again afterwards, since a lower number may have come meanwhile.
    Async<> wait() { return entry_->second.wait(); }

   private:
    std::shared_ptr<Line> line_;
    std::map<std::uint64_t, WaitList>::iterator entry_;
  };

 private:
  std::map<std::uint64_t, WaitList> places_;
};

}  // namespace runnel::async
