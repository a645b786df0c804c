#include "async/batch_search.h"

#include "async/admin.h"
#include "stream/base/invariant.h"

namespace runnel::async {
namespace {

constexpr std::size_t first_count = 16;
constexpr std::size_t most_passed_at_once = 4096;

/// What has been found of one stretch so far.
struct Search {
  const Stretch* stretch;
  Notifications* found;
  Offset next = stretch->first;
  std::size_t records = 0;
  std::size_t bytes = 0;
  std::size_t passed = 0;

  [[nodiscard]] bool has_room() const {
    return records < stretch->records && bytes < stretch->bytes && passed < most_passed_at_once;
  }

  // The count starts small and grows, since the broker reads a row of its catalog for each batch
  // and a few may be enough.
  [[nodiscard]] wire::Cursor cursor() const {
    const std::size_t step =
        std::clamp<std::size_t>(2 * found->size(), first_count, wire::max_credit);
    const std::size_t count = std::min(std::max(stretch->records - records, passed), step);
    return {next, stretch->partition, 0, static_cast<std::uint32_t>(count)};
  }

  void take(const wire::Notification& item) {
    if (!has_room()) return;
    if (consumer::can_be_passed(item, stretch->window)) {
      found->push_back({{},
                        0,
                        item.first_offset(),
                        item.end_offset(),
                        0,
                        0,
                        wire::Content::Compacted,
                        false,
                        {},
                        item.compacted_up_to()});
      ++passed;
    } else {
      found->push_back(item);
      records += std::min<std::uint64_t>(item.extent().new_records(), item.end_offset() - next);
      bytes += memory_of(item);
    }
    next = item.end_offset();
  }
};

}  // namespace

Async<std::vector<Notifications>> find_batches(Connection& connection, std::uint64_t topic,
                                               std::span<const Stretch> stretches) {
  std::vector<Notifications> found(stretches.size());
  std::vector<Search> searches;
  searches.reserve(stretches.size());
  for (const Stretch& stretch : stretches) searches.push_back({&stretch, &found[searches.size()]});
  while (true) {
    wire::FindBatchesT request;
    request.topic = topic;
    // A request names each partition once, so a second stretch of the same one waits its turn.
    std::map<std::uint32_t, Search*> asking;
    for (Search& search : searches) {
      if (search.next < search.stretch->end && search.has_room() &&
          asking.emplace(search.stretch->partition, &search).second)
        request.cursors.push_back(search.cursor());
    }
    if (asking.empty()) co_return found;
    const wire::NotificationsT answer =
        co_await call<wire::NotificationsT>(connection, std::move(request));
    if (answer.items.empty())
      throw broken_invariant("every offset before the end has a notification");
    for (const wire::Notification& item : answer.items)
      asking.at(item.extent().partition())->take(item);
  }
}

}  // namespace runnel::async
