#include <runnel/admin.h>
#include <runnel/producer.h>
#include <runnel/pubsub/remote.h>

#include "pubsub/marks.h"
#include "stream/base/names.h"
#include "stream/io/event_loop.h"

namespace runnel::pubsub::detail {

struct RemoteLink::Impl {
  RemoteOptions options;
  StreamWriter writer;
  std::optional<std::string_view> item_key;

  [[nodiscard]] Offset acked(Admin& admin) const {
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
  static auto twice_if_needed(const Write& write) {
    try {
      return write();
    } catch (const Error&) {
      return write();
    }
  }
};

RemoteLink::RemoteLink(const RemoteOptions& options, Side side) {
  check_name("group", options.group);
  Producer producer{options.broker, options.client};
  impl_ = std::make_unique<Impl>(Impl{
      options, producer.create_topic(options.topic, {.partitions = 1, .flush_interval = 1ms})});
  if (side == Side::remote) {
    impl_->item_key = own_item_key;
    return;
  }
  impl_->writer.write_record({.key = start_mark_key});
  impl_->writer.commit();
}

RemoteLink::~RemoteLink() = default;

void RemoteLink::write(std::string_view value) {
  Impl::twice_if_needed(
      [&] { impl_->writer.write_record({.key = impl_->item_key, .value = value}); });
}

void RemoteLink::close() { impl_->writer.close(); }

void RemoteLink::shut_down() {
  const RemoteOptions& options = impl_->options;
  const auto patience = std::min<std::chrono::milliseconds>(options.shutdown_timeout, 24h * 365);
  const Instant deadline = deadline_after(patience);
  auto mark =
      Impl::twice_if_needed([&] { return impl_->writer.write_tracked({.key = end_mark_key}); });
  if (!impl_->writer.commit_for(patience)) {
    throw Error{ErrorCode::timed_out,
                fmt::format("the broker did not commit topic {} within {} ms", quote(options.topic),
                            patience.count()),
                Outcome::unknown};
  }
  const Offset end = mark.get().offset;
  close();
  Admin admin{options.broker, options.client};
  for (; impl_->acked(admin) <= end; std::this_thread::sleep_for(5ms)) {
    if (std::chrono::steady_clock::now() < deadline) continue;
    throw Error{
        ErrorCode::timed_out,
        fmt::format(
            "the remote side did not ack the shutdown within {} ms: its items stay in topic {}",
            patience.count(), quote(options.topic)),
        Outcome::unknown};
  }
}

}  // namespace runnel::pubsub::detail
