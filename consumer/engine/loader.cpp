#include "consumer/engine/loader.h"

#include <runnel/format/segment.h>

#include <algorithm>

#include "stream/base/rare_path.h"

namespace runnel::consumer {
namespace {

constexpr std::uint64_t max_merged_bytes = 2_MiB;
constexpr int longest_retry_shift = 8;
constexpr int retries_before_asking = 6;

const wire::Extent& extent_of(const Loader::Order& order) {
  return order.wanted.notification.extent();
}

bool has_failed_with(const Loader::Order& order, ErrorCode code) {
  return order.wanted.failure && order.wanted.failure->code() == code;
}

bool is_damaged(const Loader::Order& order) { return has_failed_with(order, ErrorCode::damaged); }

}  // namespace

/// Neighbouring batches of one file.
struct Loader::Read {
  SegmentName segment;
  /// They stay as they were given, since each try checks a copy.
  std::vector<Order> orders;
  Loaded loaded;
  /// For messages.
  std::shared_ptr<const std::filesystem::path> path{};
  int retries = 0;
  FilePosition start{};
  std::shared_ptr<Buffer> buffer{};
};

void Loader::load(std::vector<Order> orders, const Loaded& loaded) {
  const auto place = [](const Order& order) { return order.wanted.place(); };
  std::ranges::sort(orders, {}, place);
  for (auto first = orders.begin(), end = first; first != orders.end(); first = end) {
    auto [segment, position] = place(*first);
    const std::uint64_t limit = position + max_merged_bytes;
    do {
      position += extent_of(*end++).num_bytes();
    } while (end != orders.end() && place(*end) == std::pair{segment, position} &&
             position + extent_of(*end).num_bytes() <= limit);
    const SegmentName name{first->topic, SegmentId{segment}};
    waiting_.push_back(std::make_shared<Read>(
        Read{name, {std::move_iterator{first}, std::move_iterator{end}}, loaded, path_of(name)}));
  }
  start_waiting();
}

std::shared_ptr<const std::filesystem::path> Loader::path_of(const SegmentName& segment) {
  if (std::exchange(last_segment_, segment.id) != segment.id || !last_path_) {
    last_path_ = std::make_shared<std::filesystem::path>(
        format::segment_path(connection_.info().data_directory, segment.topic, segment.id));
  }
  return last_path_;
}

void Loader::start_waiting() {
  for (; !waiting_.empty() && reads_under_way_ < options_.reads_at_once; waiting_.pop_front()) {
    ++reads_under_way_;
    const std::shared_ptr<Read>& read = waiting_.front();
    const wire::Extent& last = extent_of(read->orders.back());
    read->start = FilePosition{extent_of(read->orders.front()).file_offset()};
    FilePosition end{last.file_offset() + last.num_bytes()};
    if (options_.may_bypass_cache && !connection_.info().shared_file_system &&
        raw(end) - raw(read->start) >= connection_.loop().thresholds.large_flush_bytes) {
      read->start = FilePosition{raw(read->start) - raw(read->start) % format::block_bytes};
      end = format::next_block(end);
    }
    read->buffer = pool_->take(raw(end) - raw(read->start));
    start(read);
  }
}

void Loader::start(const std::shared_ptr<Read>& read) {
  connection_.segments().read(read->segment, read->start, read->buffer->span(), read->retries > 0,
                              [weak = weak_from_this(), read](Result<std::size_t> filled) {
                                if (const auto self = weak.lock()) self->on_filled(read, filled);
                              });
}

void Loader::on_filled(const std::shared_ptr<Read>& read, Result<std::size_t>& filled) {
  const bool is_missing = failed_with(filled, ErrorCode::damaged);
  std::vector<Order> checked = check(*read, filled);
  if (!connection_.info().shared_file_system) {
    if (read->retries == 0 && !is_missing && std::ranges::any_of(checked, is_damaged)) {
      rare_path<"reader: it reads again, past the ring">();
      ++read->retries;
      return start(read);
    }
  } else if (may_yet_appear(*read, checked, is_missing)) {
    rare_path<"reader: it waits for bytes from another host">();
    const Duration pause = 1ms * (1 << std::min(read->retries++, longest_retry_shift));
    return connection_.loop().after(pause, [weak = weak_from_this(), read] {
      if (const auto self = weak.lock()) self->start(read);
    });
  }
  --reads_under_way_;
  read->loaded(checked);
  start_waiting();
}

// On a shared file system a notification can overtake its bytes.
bool Loader::may_yet_appear(const Read& read, std::span<const Order> checked,
                            bool is_missing) const {
  // A batch that is missing, or stays unreadable, has most likely been deleted or rewritten. The
  // broker can say so at once, so the long wait is only for a place that it has confirmed.
  const bool may_have_moved = std::ranges::none_of(checked, &Order::is_confirmed) &&
                              std::ranges::all_of(checked, [](const Order& order) {
                                return !order.wanted.failure || is_damaged(order);
                              });
  if (may_have_moved && (is_missing || read.retries >= retries_before_asking)) return false;
  return std::ranges::any_of(checked, [&](const Order& order) {
    const auto waited = std::chrono::duration_cast<std::chrono::milliseconds>(
        connection_.loop().now() - order.wanted.announced_at);
    return (is_damaged(order) || has_failed_with(order, ErrorCode::io_error)) &&
           (read.retries == 0 || waited < connection_.options().visibility_timeout);
  });
}

std::vector<Loader::Order> Loader::check(const Read& read, Result<std::size_t>& filled) const {
  std::vector<Order> checked = read.orders;
  std::string_view rest{read.buffer->data(), filled.value_or(0)};
  rest.remove_prefix(
      std::min(rest.size(), extent_of(checked.front()).file_offset() - raw(read.start)));
  for (Order& order : checked) {
    const std::string_view bytes = rest.substr(0, extent_of(order).num_bytes());
    rest.remove_prefix(bytes.size());
    NotifiedBatch& wanted = order.wanted;
    wanted.batch.memory = read.buffer;
    wanted.failure =
        filled ? error_of(open_batch(wanted.batch, wanted.notification, bytes, *read.path,
                                     options_.window))
               : unreadable(wanted.batch, wanted.notification, *read.path, filled.error());
    if (wanted.failure) wanted.batch.memory.reset();
  }
  return checked;
}

}  // namespace runnel::consumer
