#include "gateway/net/stalls.h"

#include <runnel/units.h>

#include <algorithm>

#include "gateway/net/transport.h"
#include "stream/base/logging.h"
#include "stream/base/rare_path.h"

namespace runnel::gateway {
namespace {

// A stall is measured by counting looks and not by the clock, so that a pause of this thread is not
// held against a peer.
constexpr Duration time_between_looks = 250ms;
constexpr int looks_of_a_stall = 12;
constexpr std::uint64_t least_headway_bytes = 64_KiB;

}  // namespace

Stalls::Watch::Watch(Transport& transport)
    : stalls_{transport.stalls()},
      place_{stalls_.waits_.insert(stalls_.waits_.end(), Wait{&transport})} {
  if (std::exchange(stalls_.is_idle_, false)) stalls_.sleeper_.wake();
}

Async<> Stalls::run(Budgets budgets) {
  while (!sleeper_.cancelled()) {
    is_idle_ = waits_.empty();
    if (is_idle_) co_await sleeper_.sleep_until(Instant::max());
    co_await sleeper_.sleep_for(time_between_looks);
    look(std::ranges::any_of(budgets, &async::MemoryBudget::is_short));
  }
}

void Stalls::look(bool is_memory_short) {
  std::size_t cut = 0;
  const Transport* example = nullptr;
  for (Wait& wait : waits_) {
    const std::uint64_t moved = wait.transport->socket().bytes_moved();
    if (!wait.moved || moved >= *wait.moved + least_headway_bytes) {
      wait = {wait.transport, moved};
    } else if (++wait.looks_since >= looks_of_a_stall && is_memory_short) {
      rare_path<"gateway: a stalled connection is cut off">();
      wait.transport->cut_off();
      example = wait.transport;
      ++cut;
    }
  }
  if (example == nullptr) return;
  log(LogLevel::warning,
      "memory is short, so connections that have stalled in a request or an answer are closed: {} "
      "now, among them the one from {}",
      cut, example->peer());
}

}  // namespace runnel::gateway
