#include <runnel/admin.h>
#include <runnel/producer.h>
#include <runnel/pubsub/remote.h>

#include "pubsub/marks.h"
#include "stream/base/names.h"
#include "stream/io/event_loop.h"

namespace runnel::pubsub::detail {
namespace {

StreamWriter open_writer(const RemoteOptions& options) {
  check_name("group", options.group);
  Producer producer{options.broker, options.client};
  return producer.create_topic(options.topic, {.partitions = 1, .flush_interval = 1ms});
}

Offset acked(Admin& admin, const RemoteOptions& options) {
  try {
    for (const GroupPartition& partition : admin.describe_group(options.group).partitions) {
      if (partition.topic == options.topic) return partition.position;
    }
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unknown_group) throw;
  }
  return 0;
}

// A call that reports an earlier failure has not taken its record, and the next one resumes.
template <class Write>
auto twice_if_needed(const Write& write) {
  try {
    return write();
  } catch (const Error&) {
    return write();
  }
}

}  // namespace

RemoteLink::RemoteLink(const RemoteOptions& options, Side side)
    : options_{options}, writer_{open_writer(options)} {
  if (side == Side::remote) {
    item_key_ = own_item_key;
    return;
  }
  writer_.write_record({.key = start_mark_key});
  writer_.commit();
}

void RemoteLink::write(std::string_view value) {
  twice_if_needed([&] { writer_.write_record({.key = item_key_, .value = value}); });
}

void RemoteLink::shut_down() {
  const auto patience = std::min<std::chrono::milliseconds>(options_.shutdown_timeout, 24h * 365);
  const Instant deadline = deadline_after(patience);
  auto mark = twice_if_needed([&] { return writer_.write_tracked({.key = end_mark_key}); });
  if (!writer_.commit_for(patience)) {
    throw Error{ErrorCode::timed_out,
                fmt::format("the broker did not commit topic {} within {} ms",
                            quote(options_.topic), patience.count()),
                Outcome::unknown};
  }
  const Offset end = mark.get().offset;
  close();
  Admin admin{options_.broker, options_.client};
  for (; acked(admin, options_) <= end; std::this_thread::sleep_for(5ms)) {
    if (std::chrono::steady_clock::now() < deadline) continue;
    throw Error{
        ErrorCode::timed_out,
        fmt::format(
            "the remote side did not ack the shutdown within {} ms: its items stay in topic {}",
            patience.count(), quote(options_.topic)),
        Outcome::unknown};
  }
}

}  // namespace runnel::pubsub::detail
