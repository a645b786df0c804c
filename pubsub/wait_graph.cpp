#include "pubsub/wait_graph.h"

#include <algorithm>
#include <mutex>
#include <vector>

namespace runnel::pubsub::detail {
namespace {

thread_local const Inside* innermost = nullptr;

struct Graph {
  std::mutex mutex;
  /// They never form a circle.
  std::vector<const Waiting*> waits;
};

Graph& graph() {
  // Never destroyed, since a static broker shuts down while the program exits.
  static auto* const instance = new Graph;
  return *instance;
}

}  // namespace

Inside::Inside(const void* owner) : broker{owner}, outer{innermost} { innermost = this; }
Inside::~Inside() { innermost = outer; }

Waiting::Waiting(const void* broker) : awaited_{broker}, held_up_{innermost} {
  if (held_up_ == nullptr) return;
  const std::lock_guard lock{graph().mutex};
  would_deadlock_ = leads_here(broker);
  if (!would_deadlock_) graph().waits.push_back(this);
}

Waiting::~Waiting() {
  if (held_up_ == nullptr) return;
  const std::lock_guard lock{graph().mutex};
  std::erase(graph().waits, this);
}

bool Waiting::leads_here(const void* broker) const {
  return held_up_->covers(broker) || std::ranges::any_of(graph().waits, [&](const Waiting* other) {
           return other->held_up_->covers(broker) && leads_here(other->awaited_);
         });
}

}  // namespace runnel::pubsub::detail
