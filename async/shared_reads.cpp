#include "async/shared_reads.h"

#include "consumer/engine/loader.h"

namespace runnel::async {
namespace {

using consumer::Loader;
using consumer::NotifiedBatch;

constexpr std::size_t reads_at_once = 8;

std::size_t stored_bytes(const wire::Notification& item) {
  return item.content() == wire::Content::Batch ? item.extent().num_bytes() : 0;
}

bool is_about_the_cold_store(const Error& error) {
  return error.code() == ErrorCode::cold_store_unavailable ||
         error.code() == ErrorCode::not_fetched;
}

/// The first items that take about `most_bytes` of memory. They include at least one batch.
std::span<const wire::Notification> first_within(std::span<const wire::Notification> items,
                                                 std::size_t most_bytes) {
  std::size_t count = 0;
  for (std::size_t bytes = 0; count < items.size() && (bytes == 0 || bytes < most_bytes); ++count)
    bytes += stored_bytes(items[count]) > 0 ? memory_of(items[count]) : 0;
  return items.first(count);
}

/// Work that the first of its callers does, while the others wait for it.
class SharedWork {
 public:
  /// Throws to each caller what the work threw. Only the first caller's `work` is run.
  Async<> complete(Async<> work, const std::string& topic) {
    if (!std::exchange(begun_, true)) {
      try {
        co_await std::move(work);
      } catch (const Error& error) {
        failure_ = naming_topic(error, topic);
      } catch (const std::exception& error) {
        failure_.emplace(ErrorCode::internal, error.what());
      }
      done_ = true;
      waiting_.notify_all();
    }
    while (!done_) co_await waiting_.wait();
    if (failure_) throw Error{*failure_};
  }

 private:
  bool begun_ = false;
  bool done_ = false;
  std::optional<Error> failure_;
  WaitList waiting_;
};

}  // namespace

struct SharedReads::Locating {
  Async<> run(Connection& connection, std::uint64_t topic, std::span<const Wanted> wanted) {
    found = co_await find_batches(connection, topic, wanted);
  }

  SharedWork work;
  std::vector<Notifications> found;
};

class SharedReads::Load {
 public:
  Load(SharedReads& reads, const KnownTopic& topic, const Wanted& wanted)
      : reads_{reads},
        key_{topic.key},
        id_{topic.info.id},
        name_{std::make_shared<PartitionName>(PartitionName{
            topic.info.name, wanted.partition, topic.info.partition_id(wanted.partition)})},
        wanted_{wanted} {}

  Async<> complete(Notifications located) {
    return work_.complete(run(std::move(located)), name_->topic);
  }

  Fetched fetched;

 private:
  Async<> run(Notifications items) {
    for (;; items.clear()) {
      if (items.empty()) {
        const std::span<const Wanted> alone{&wanted_, 1};
        std::vector<Notifications> found = co_await find_batches(reads_.connection_, key_, alone);
        items = std::move(found[0]);
      }
      // A second try goes straight to the read, which waits for the cold store. A caller that only
      // polls would otherwise never learn that an object is missing.
      const consumer::BatchPlace place{items.at(0).segment(), items[0].extent().file_offset()};
      if (std::ranges::any_of(items, &wire::Notification::is_cold) && rechecked_ != place)
        co_await keep_to_what_is_near(items);
      std::vector<NotifiedBatch> batches =
          co_await load(first_within(items, reads_.budget_.fair_share()));
      const NotifiedBatch* const failed = gather(batches);
      if (failed == nullptr || fetched.end_offset > wanted_.first) co_return;
      if (!failed->is_worth_asking_again(rechecked_)) throw Error{*failed->failure};
    }
  }

  // Waits for the cold store before any memory is taken, which live readers would otherwise have to
  // wait for. It waits only for the first batch, and cuts `items` short where later ones are late.
  Async<> keep_to_what_is_near(Notifications& items) {
    auto first = std::ranges::find_if(items, stored_bytes);
    for (bool is_first = true; first != items.end(); is_first = false) {
      const std::uint64_t start = first->extent().file_offset();
      const auto end_of = [](const wire::Notification& item) {
        return item.extent().file_offset() + stored_bytes(item);
      };
      const auto next = std::find_if(first + 1, items.end(), [&](const wire::Notification& item) {
        return item.segment() != first->segment() || end_of(item) - start > wire::max_payload_bytes;
      });
      const Completion<Result<>> ready;
      const SegmentName name{id_, SegmentId{first->segment()}};
      reads_.connection_.segments().await(name, FilePosition{start},
                                          end_of(*std::prev(next)) - start,
                                          is_first && wanted_.may_wait_for_cold, ready);
      const Result<> awaited = co_await ready.result();
      if (!awaited && !is_first) {
        items.erase(first, items.end());
        co_return;
      }
      if (!awaited && is_about_the_cold_store(awaited.error())) throw Error{awaited.error()};
      first = std::find_if(next, items.end(), stored_bytes);
    }
  }

  Async<std::vector<NotifiedBatch>> load(std::span<const wire::Notification> items) {
    fetched = {.end_offset = wanted_.first};
    std::vector<NotifiedBatch> batches;
    batches.reserve(items.size());
    std::vector<Loader::Order> orders;
    orders.reserve(items.size());
    const Instant now = reads_.connection_.loop().now();
    for (Offset next = wanted_.first; const wire::Notification& item : items) {
      const Batch batch{.partition = name_, .first_offset = next, .end_offset = item.end_offset()};
      next = item.end_offset();
      batches.push_back({.notification = item, .batch = batch, .announced_at = now});
      NotifiedBatch& added = batches.back();
      if (item.content() == wire::Content::Damaged) added.failure = consumer::catalog_damage(batch);
      if (item.content() == wire::Content::Batch)
        orders.push_back({added, id_, rechecked_ == added.place(), batches.size() - 1});
      fetched.bytes += memory_of(item);
    }
    share_.shrink_to(0);
    share_ = co_await reads_.budget_.reserve(fetched.bytes + items.size() * sizeof(Gap),
                                             MemoryBudget::Use::reading);
    // Each stretch has a loader of its own, so that a slow read holds up no other caller.
    const Loader::Options options{.reads_at_once = reads_at_once, .window = wanted_.window};
    const auto loader = std::make_shared<Loader>(reads_.connection_, options, reads_.pool_);
    std::size_t left = orders.size();
    Waiter waiter;
    loader->load(std::move(orders), [&](std::span<Loader::Order> loaded) {
      for (Loader::Order& order : loaded) batches[order.index] = std::move(order.wanted);
      left -= loaded.size();
      if (left == 0) waiter.wake();
    });
    while (left > 0) co_await waiter.sleep_until(Instant::max());
    co_return batches;
  }

  /// Moves the batches into `fetched`, up to the first that has failed. Returns that one, or null.
  const NotifiedBatch* gather(std::vector<NotifiedBatch>& batches) {
    for (NotifiedBatch& loaded : batches) {
      if (loaded.failure) return &loaded;
      const wire::Notification& item = loaded.notification;
      if (item.content() == wire::Content::Batch) {
        if (!loaded.batch.empty()) fetched.parts.emplace_back(std::move(loaded.batch));
      } else if (item.content() != wire::Content::Compacted) {
        fetched.parts.emplace_back(consumer::gap_of(loaded.batch, item.content()));
      }
      fetched.end_offset = item.end_offset();
      fetched.compacted_up_to = item.compacted_up_to();
    }
    return nullptr;
  }

  SharedReads& reads_;
  const std::uint64_t key_;
  const Uuid id_;
  const std::shared_ptr<const PartitionName> name_;
  const Wanted wanted_;
  SharedWork work_;
  MemoryBudget::Share share_;
  std::optional<consumer::BatchPlace> rechecked_;
};

SharedReads::Key SharedReads::key_of(const KnownTopic& topic, const Wanted& wanted) {
  return {wanted, std::max(wanted.first, topic.info.partitions.at(wanted.partition).first_offset)};
}

Async<std::vector<Notifications>> SharedReads::locate(const KnownTopic& topic,
                                                      std::vector<Wanted> wanted) {
  std::pair<std::uint64_t, std::vector<Key>> key;
  key.first = topic.key;
  for (const Wanted& each : wanted) key.second.push_back(key_of(topic, each));
  const std::shared_ptr<Locating> locating = locatings_.find_or_make(key);
  co_await locating->work.complete(locating->run(connection_, topic.key, wanted), topic.info.name);
  co_return locating->found;
}

Async<std::shared_ptr<const Fetched>> SharedReads::fetch(const KnownTopic& topic,
                                                         const Wanted& wanted) {
  return fetch(topic, wanted, {});
}

Async<std::shared_ptr<const Fetched>> SharedReads::fetch(const KnownTopic& topic,
                                                         const Wanted& wanted,
                                                         Notifications located) {
  const std::shared_ptr<Load> load =
      loads_.find_or_make({topic.key, key_of(topic, wanted)}, *this, topic, wanted);
  co_await load->complete(std::move(located));
  co_return std::shared_ptr<const Fetched>{load, &load->fetched};
}

}  // namespace runnel::async
