#include "async/shared_reads.h"

#include <runnel/format/segment.h>

#include "async/admin.h"
#include "stream/base/buffer.h"
#include "stream/base/invariant.h"

namespace runnel::async {
namespace {

// Also the bound on the files that one fetch has open.
constexpr std::size_t reads_at_once = 8;
constexpr std::size_t first_located = 16;
constexpr std::size_t most_passed_at_once = 4096;
constexpr Duration longest_retry_pause = 256ms;

std::size_t stored_bytes(const wire::Notification& item) {
  return item.content() == wire::Content::Batch ? item.extent().num_bytes() : 0;
}

/// The same offsets, with nothing to read.
wire::Notification as_passed(const wire::Notification& item) {
  return {{},    0,  item.first_offset(),   item.end_offset(), 0, 0, wire::Content::Compacted,
          false, {}, item.compacted_up_to()};
}

bool lies_behind(const wire::Notification& next, const wire::Notification& last) {
  return stored_bytes(next) > 0 && stored_bytes(last) > 0 && next.segment() == last.segment() &&
         next.extent().file_offset() == last.extent().file_offset() + stored_bytes(last);
}

bool is_about_the_cold_store(const Error& error) {
  return error.code() == ErrorCode::cold_store_unavailable ||
         error.code() == ErrorCode::not_fetched;
}

/// As many as take about so much memory, and at least one batch.
std::span<const wire::Notification> first_within(std::span<const wire::Notification> items,
                                                 std::size_t most_bytes) {
  std::size_t count = 0;
  for (std::size_t bytes = 0; count < items.size() && (bytes == 0 || bytes < most_bytes); ++count)
    bytes += stored_bytes(items[count]) > 0 ? memory_of(items[count]) : 0;
  return items.first(count);
}

}  // namespace

class SharedReads::Load {
 public:
  Load(SharedReads& reads, const KnownTopic& topic, const Wanted& wanted)
      : connection_{reads.connection_},
        budget_{reads.budget_},
        key_{topic.key},
        id_{topic.info.id},
        name_{std::make_shared<PartitionName>(PartitionName{
            topic.info.name, wanted.partition, topic.info.partition_id(wanted.partition)})},
        wanted_{wanted} {}

  /// The first to call it does the work.
  Async<> complete() {
    if (!std::exchange(begun_, true)) {
      try {
        co_await read_patiently();
      } catch (const Error& error) {
        failure_ = naming_topic(error, name_->topic);
      } catch (const std::exception& error) {
        failure_.emplace(ErrorCode::internal, error.what());
      }
      done_ = true;
      waiting_.notify_all();
    }
    while (!done_) co_await waiting_.wait();
    if (failure_) throw Error{*failure_};
  }

  Fetched fetched;

 private:
  /// Neighbouring batches of one file, which one read brings.
  struct Run {
    std::span<const wire::Notification> items;
    std::span<char> bytes;
    Completion<Result<std::size_t>> read;
  };

  // The broker may have deleted or replaced a batch since it was located, which it then says. On a
  // shared file system its notification may also have overtaken its bytes.
  Async<> read_patiently() {
    const Duration patience =
        connection_.info().shared_file_system ? connection_.options().visibility_timeout : 0ms;
    const Instant deadline = connection_.loop().deadline_after(patience);
    Waiter waiter;
    std::optional<std::pair<std::uint64_t, std::uint64_t>> failed_before;
    for (Duration pause{};; pause = std::min<Duration>(2 * pause + 1ms, longest_retry_pause)) {
      std::vector<wire::Notification> items = co_await locate();
      const auto place = [&] {
        return std::pair{items[0].segment(), items[0].extent().file_offset()};
      };
      // A second try waits for its fetch, or one who polls would never learn of a missing object.
      if (std::ranges::any_of(items, &wire::Notification::is_cold) && failed_before != place())
        co_await keep_to_what_is_near(items);
      const MaybeError failure =
          co_await read(first_within(items, budget_.fair_share()), pause > 0ms);
      if (!failure || fetched.end_offset > wanted_.first) co_return;
      if (std::exchange(failed_before, place()) == place() && connection_.loop().now() >= deadline)
        throw Error{*failure};
      co_await waiter.sleep_for(pause);
    }
  }

  Async<std::vector<wire::Notification>> locate() {
    std::vector<wire::Notification> items;
    std::size_t records = 0;
    std::size_t bytes = 0;
    std::size_t passed = 0;
    const auto wants_more = [&] {
      return records < wanted_.records && bytes < wanted_.bytes && passed < most_passed_at_once;
    };
    wire::FindBatchesT request{
        .topic = key_, .partition = wanted_.partition, .offset = wanted_.first};
    while (request.offset < wanted_.end && wants_more()) {
      // It grows, since the broker reads a row of its catalog for each and few may be enough.
      const std::size_t step =
          std::clamp<std::size_t>(2 * items.size(), first_located, wire::max_credit);
      request.count =
          static_cast<std::uint32_t>(std::min(std::max(wanted_.records - records, passed), step));
      const wire::NotificationsT found = co_await call<wire::NotificationsT>(connection_, request);
      if (found.items.empty())
        throw broken_invariant("every offset before the end has a notification");
      for (const wire::Notification& item : found.items) {
        if (!wants_more()) break;
        if (consumer::can_be_passed(item, wanted_.window)) {
          items.push_back(as_passed(item));
          ++passed;
        } else {
          items.push_back(item);
          records += std::min<std::uint64_t>(item.extent().new_records(),
                                             item.end_offset() - request.offset);
          bytes += memory_of(item);
        }
        request.offset = item.end_offset();
      }
    }
    co_return items;
  }

  // Before any memory is taken, which live readers would otherwise wait for. Only the first batch
  // is worth waiting for.
  Async<> keep_to_what_is_near(std::vector<wire::Notification>& items) {
    auto first = std::ranges::find_if(items, stored_bytes);
    for (bool is_first = true; first != items.end(); is_first = false) {
      const std::uint64_t start = first->extent().file_offset();
      const auto end_of = [](const wire::Notification& item) {
        return item.extent().file_offset() + stored_bytes(item);
      };
      const auto next = std::find_if(first + 1, items.end(), [&](const wire::Notification& item) {
        return item.segment() != first->segment() || end_of(item) - start > wire::max_payload_bytes;
      });
      const Completion<MaybeError> ready;
      const SegmentName name{id_, SegmentId{first->segment()}};
      connection_.segments().await(name, FilePosition{start}, end_of(*std::prev(next)) - start,
                                   is_first && wanted_.may_wait_for_cold, ready);
      const MaybeError failure = co_await ready.result();
      if (failure && !is_first) {
        items.erase(first, items.end());
        co_return;
      }
      if (failure && is_about_the_cold_store(*failure)) throw Error{*failure};
      first = std::find_if(next, items.end(), stored_bytes);
    }
  }

  Async<MaybeError> read(std::span<const wire::Notification> items, bool afresh) {
    fetched = {.end_offset = wanted_.first};
    std::size_t stored = 0;
    for (const wire::Notification& item : items) {
      stored += stored_bytes(item);
      fetched.bytes += memory_of(item);
    }
    buffer_ = {};
    share_.shrink_to(0);
    share_ = co_await budget_.reserve(fetched.bytes + items.size() * sizeof(Gap),
                                      MemoryBudget::Use::reading);
    std::span<char> room{buffer_.extend(stored), stored};
    MaybeError failure;
    while (!items.empty() && !failure) {
      std::vector<Run> runs;
      while (!items.empty() && runs.size() < reads_at_once)
        runs.push_back(start_run(items, room, afresh));
      // Each is awaited even after a failure, since it writes into the buffer.
      for (const Run& run : runs) {
        Result<std::size_t> filled = co_await run.read.result();
        if (!failure) failure = add_parts(run, filled);
      }
    }
    co_return failure;
  }

  Run start_run(std::span<const wire::Notification>& items, std::span<char>& room, bool afresh) {
    std::size_t count = 1;
    std::size_t bytes = stored_bytes(items[0]);
    for (; count < items.size() && lies_behind(items[count], items[count - 1]); ++count)
      bytes += stored_bytes(items[count]);
    Run run{items.first(count), room.first(bytes)};
    items = items.subspan(count);
    room = room.subspan(bytes);
    const auto done = [read = run.read](Result<std::size_t> filled) { read(std::move(filled)); };
    if (bytes == 0) {
      done(bytes);
    } else {
      connection_.segments().read({id_, SegmentId{run.items[0].segment()}},
                                  FilePosition{run.items[0].extent().file_offset()}, run.bytes,
                                  afresh, done);
    }
    return run;
  }

  MaybeError add_parts(const Run& run, Result<std::size_t>& filled) {
    const std::filesystem::path path = format::segment_path(connection_.info().data_directory, id_,
                                                            SegmentId{run.items[0].segment()});
    std::string_view rest{run.bytes.data(), filled.error() == nullptr ? filled.value() : 0};
    for (const wire::Notification& item : run.items) {
      Batch batch{
          .partition = name_, .first_offset = fetched.end_offset, .end_offset = item.end_offset()};
      if (item.content() == wire::Content::Damaged) return consumer::catalog_damage(batch);
      if (const Error* error = filled.error())
        return consumer::unreadable(batch, item, path, *error);
      if (item.content() == wire::Content::Batch) {
        const std::string_view bytes = rest.substr(0, stored_bytes(item));
        rest.remove_prefix(bytes.size());
        if (MaybeError defect = consumer::open_batch(batch, item, bytes, path, wanted_.window))
          return defect;
        if (!batch.empty()) fetched.parts.emplace_back(std::move(batch));
      } else if (item.content() != wire::Content::Compacted) {
        fetched.parts.emplace_back(consumer::gap_of(batch, item.content()));
      }
      fetched.end_offset = item.end_offset();
      fetched.compacted_up_to = item.compacted_up_to();
    }
    return std::nullopt;
  }

  Connection& connection_;
  MemoryBudget& budget_;
  const std::uint64_t key_;
  const Uuid id_;
  const std::shared_ptr<const PartitionName> name_;
  const Wanted wanted_;
  MemoryBudget::Share share_;
  Buffer buffer_;
  bool begun_ = false;
  bool done_ = false;
  MaybeError failure_;
  WaitList waiting_;
};

Async<std::optional<Timestamp>> SharedReads::time_if_cold(const KnownTopic& topic,
                                                          std::uint32_t partition, Offset offset) {
  // A gap may come first.
  const wire::FindBatchesT request{
      .topic = topic.key, .partition = partition, .offset = offset, .count = 2};
  const wire::NotificationsT found = co_await call<wire::NotificationsT>(connection_, request);
  const auto batch = std::ranges::find_if(found.items, stored_bytes);
  if (batch == found.items.end() || !batch->is_cold()) co_return std::nullopt;
  co_return Timestamp{std::chrono::nanoseconds{batch->commit_time_ns()}};
}

Async<std::shared_ptr<const Fetched>> SharedReads::fetch(const KnownTopic& topic,
                                                         const Wanted& wanted) {
  const Offset floor =
      std::max(wanted.first, topic.info.partitions.at(wanted.partition).first_offset);
  const std::shared_ptr<Load> load =
      loads_.find_or_make({topic.key, floor, wanted}, *this, topic, wanted);
  co_await load->complete();
  co_return std::shared_ptr<const Fetched>{load, &load->fetched};
}

}  // namespace runnel::async
