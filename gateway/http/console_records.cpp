#include "gateway/http/console_records.h"

#include "gateway/http/reading.h"

namespace runnel::gateway {
namespace {

constexpr std::size_t previews_per_page = 25;
constexpr std::size_t preview_bytes = 240;
constexpr std::size_t bytes_read_per_page = 64_MiB;

boost::json::value preview_of(std::string_view bytes) {
  if (is_absent(bytes)) return nullptr;
  std::string_view start = bytes.substr(0, preview_bytes);
  const auto is_inside_a_character = [&] {
    return start.size() < bytes.size() && (bytes[start.size()] & 0xc0) == 0x80;
  };
  for (int step = 0; step < 3 && is_inside_a_character(); ++step) start.remove_suffix(1);
  boost::json::object preview{{"bytes", bytes.size()}};
  json_forms::set_bytes(preview, "start", start);
  return preview;
}

boost::json::value preview_of(const RecordView& record) {
  return {{"offset", record.offset},
          {"timestamp", json_forms::format_time(record.timestamp)},
          {"key", preview_of(record.key.value_or(absent))},
          {"value", preview_of(record.value)},
          {"headers", std::ranges::distance(record.headers.begin(), HeadersView::end())}};
}

class Previews {
 public:
  Previews(Call& call, const KnownTopic& topic, std::uint32_t partition)
      : call_{call}, topic_{topic}, partition_{partition} {}

  Async<> fill_forwards(Offset from, Offset limit) {
    for (first_ = end_ = from; end_ < limit && has_room();)
      end_ = co_await read(end_, limit, previews_per_page);
    while (found_.size() > previews_per_page) end_ = found_.extract(std::prev(found_.end())).key();
  }

  // The steps start small, since records may be huge. They grow, since compaction may have left few
  // records in a long range.
  Async<> fill_backwards(Offset before, Offset floor) {
    first_ = end_ = before;
    for (Offset step = 1; first_ > floor && has_room(); step *= 2) {
      const Offset start = first_ - std::min(step, first_ - floor);
      for (Offset next = start; next < first_;) next = co_await read(next, first_, SIZE_MAX);
      first_ = start;
      while (found_.size() > previews_per_page) first_ = found_.extract(found_.begin()).key() + 1;
    }
  }

  [[nodiscard]] Response response() const {
    const PartitionInfo& range = topic_.info.partitions[partition_];
    boost::json::array records;
    for (const auto& [offset, record] : found_) records.push_back(record);
    std::reverse(records.begin(), records.end());
    return json_response({{"topic_id", topic_.info.id.to_string()},
                          {"first", first_},
                          {"end", end_},
                          {"has_older", first_ > range.first_offset},
                          {"has_newer", end_ < range.end_offset},
                          {"records", std::move(records)}});
  }

 private:
  [[nodiscard]] bool has_room() const {
    return found_.size() < previews_per_page && bytes_read_ < bytes_read_per_page;
  }

  /// Keeps the first `most` records that it finds, or the last page of them. Returns how far it
  /// got.
  Async<Offset> read(Offset first, Offset end, std::size_t most) {
    const async::SharedReads::Wanted wanted{partition_, first, end, most, 1_MiB};
    const auto fetched =
        co_await fetch_at_its_pace(call_, topic_, wanted, http_limits::transfer_time);
    bytes_read_ += fetched->bytes;
    std::deque<RecordView> kept;
    Offset reached = std::min(fetched->end_offset, end);
    for (const auto& part : fetched->parts) {
      if (std::holds_alternative<Gap>(part)) continue;
      for (Batch batch = std::get<Batch>(part); !batch.empty() && batch.first_offset < reached;
           batch.pop_front()) {
        kept.push_back(batch.view(batch.next, batch.first_offset));
        if (kept.size() == most) reached = batch.first_offset + 1;
        if (kept.size() > previews_per_page + 1) kept.pop_front();
      }
    }
    for (const RecordView& record : kept) found_[record.offset] = preview_of(record);
    while (most == SIZE_MAX && found_.size() > previews_per_page + 1) found_.erase(found_.begin());
    co_return reached;
  }

  Call& call_;
  const KnownTopic& topic_;
  const std::uint32_t partition_;
  std::map<Offset, boost::json::value> found_;
  /// The page has all the records between these.
  Offset first_ = 0;
  Offset end_ = 0;
  std::size_t bytes_read_ = 0;
};

}  // namespace

Async<Response> preview_records(Call& call) {
  const Fields query = call.parameters();
  query.allow_only({"partition", "from", "event_from", "before", "floor"});
  async::Admin& admin = call.services.clients.admin;
  const KnownTopic topic = co_await admin.describe_topic(call.name);
  const auto partition =
      static_cast<std::uint32_t>(query.number("partition", 0, UINT32_MAX).value_or(0));
  check_partition(topic.info.name, partition, topic.partitions());
  const PartitionInfo& range = topic.info.partitions[partition];
  const auto bound = [&](std::string_view name, Offset otherwise) {
    return std::clamp(query.number(name, 0, INT64_MAX).value_or(otherwise), range.first_offset,
                      range.end_offset);
  };
  Previews previews{call, topic, partition};
  if (query.find("from") != nullptr || query.find("event_from") != nullptr) {
    const Offset from = co_await offset_at(admin, topic, partition, start_in(query, From::start()));
    co_await previews.fill_forwards(std::max(from, range.first_offset), range.end_offset);
  } else {
    co_await previews.fill_backwards(bound("before", range.end_offset), bound("floor", 0));
  }
  co_return previews.response();
}

}  // namespace runnel::gateway
