// Reading a page of records.
#include <boost/json/serialize.hpp>

#include "gateway/http/reading.h"
#include "gateway/http/services.h"

namespace runnel::gateway {
namespace {

/// One answer's worth of a partition.
class Page {
 public:
  Page(Call& call, KnownTopic topic) : call_{call}, topic_{std::move(topic)} {
    const Fields query = call.parameters();
    query.allow_only(
        {"partition", "from", "to", "event_from", "event_to", "limit", "wait_ms", "group"});
    takes_any_partition_ = query.find("partition") == nullptr;
    if (takes_any_partition_ && topic_.partitions() > 1 && !call.query.contains("group"))
      throw Refusal{400, "the topic has several partitions: name one with 'partition'"};
    wanted_.partition =
        static_cast<std::uint32_t>(query.number("partition", 0, UINT32_MAX).value_or(0));
    wanted_.records = query.number("limit", 1, http_limits::records).value_or(100);
    wanted_.bytes = http_limits::body_bytes;
    deadline_ = deadline_after(
        1ms * query.number("wait_ms", 0, http_limits::long_poll.count()).value_or(0));
    wanted_.window = window_in(query);
    from_ = start_in(query, From::start());
    if (query.find("to") != nullptr) to_ = place_in(query, "to", From::end());
  }

  /// Reads until the page has a record, or the time to wait is over.
  Async<> fill() {
    co_await find_places();
    const auto is_batch = [](const auto& part) { return std::holds_alternative<Batch>(part); };
    while (true) {
      if (wanted_.first >= wanted_.end && !to_) co_await await_more();
      if (wanted_.first >= wanted_.end) co_return;
      fetched_ = co_await fetch_at_its_pace(call_, topic_, wanted_, http_limits::transfer_time);
      if (std::ranges::any_of(fetched_->parts, is_batch)) co_return;
      for (const auto& part : fetched_->parts) pass(std::get<Gap>(part));
      wanted_.first = std::exchange(fetched_, nullptr)->end_offset;
    }
  }

  Async<> send() {
    LongAnswer answer = co_await LongAnswer::open(call_);
    answer.add(R"({"records":[)");
    if (fetched_) co_await add_records(answer);
    if (to_) wanted_.first = std::min(wanted_.first, wanted_.end);
    answer.add(fmt::format(
        R"(],"gaps":{},"partition":{},"next_offset":{},"end_offset":{},"topic_id":"{}"}})",
        boost::json::serialize(gaps_), wanted_.partition, wanted_.first,
        std::max(wanted_.first, wanted_.end), topic_.info.id.to_string()));
    co_await answer.finish();
  }

 private:
  Async<> find_places() {
    async::Admin& admin = call_.services.clients.admin;
    if (call_.query.contains("group")) {
      co_await find_place_of_group();
    } else {
      wanted_.first = co_await offset_at(admin, topic_, wanted_.partition, from_);
    }
    wanted_.end = std::max(wanted_.end, topic_.info.partitions[wanted_.partition].end_offset);
    if (to_ && to_->kind == From::Kind::offset) {
      wanted_.end = std::min(wanted_.end, to_->value);
    } else if (to_) {
      wanted_.end = co_await offset_at(admin, topic_, wanted_.partition, *to_);
    }
    wanted_.end = std::max(wanted_.end, wanted_.first);
  }

  // The partition is picked by chance among those with unread records, so that none starves.
  Async<> find_place_of_group() {
    async::Places places = co_await places_of_group(call_, topic_, from_);
    check_partition(topic_.info.name, wanted_.partition, topic_.partitions());
    if (!takes_any_partition_) places = {{wanted_.partition, places.at(wanted_.partition)}};
    const auto tail = call_.services.clients.tails->follow(topic_);
    std::vector<std::uint32_t> unread;
    while (true) {
      for (const auto& [partition, offset] : places) {
        if (offset < tail->end(partition)) unread.push_back(partition);
      }
      if (!unread.empty() || call_.services.clients.loop.now() >= deadline_ ||
          call_.exchange.waiter().cancelled())
        break;
      co_await tail->wait(places, call_.exchange.waiter(), deadline_);
    }
    if (!unread.empty()) wanted_.partition = unread[random_id() % unread.size()];
    wanted_.first = places.at(wanted_.partition);
    wanted_.end = tail->end(wanted_.partition);
  }

  Async<> await_more() {
    if (call_.services.clients.loop.now() >= deadline_) co_return;
    const auto tail = call_.services.clients.tails->follow(topic_);
    const async::Places place{{wanted_.partition, wanted_.first}};
    async::Waiter& waiter = call_.exchange.waiter();
    while (tail->end(wanted_.partition) <= wanted_.first &&
           call_.services.clients.loop.now() < deadline_ && !waiter.cancelled())
      co_await tail->wait(place, waiter, deadline_);
    wanted_.end = std::max(wanted_.end, tail->end(wanted_.partition));
  }

  void pass(const Gap& gap) {
    gaps_.push_back(gap_to_json(gap));
    wanted_.first = gap.end_offset;
  }

  Async<> add_records(LongAnswer& answer) {
    std::size_t count = 0;
    std::size_t bytes = 0;
    for (const auto& part : fetched_->parts) {
      if (const Gap* gap = std::get_if<Gap>(&part)) {
        pass(*gap);
        continue;
      }
      for (Batch batch = std::get<Batch>(part); !batch.empty(); batch.pop_front()) {
        wanted_.first = batch.first_offset;
        if (count == wanted_.records || bytes >= wanted_.bytes ||
            (to_ && wanted_.first >= wanted_.end))
          co_return;
        if (count++ > 0) answer.add(",");
        const RecordView record = batch.view(batch.next, batch.first_offset);
        co_await add_record(answer, record);
        bytes += format::next_record(batch.next) - batch.next;
      }
    }
    wanted_.first = fetched_->end_offset;
  }

  Call& call_;
  const KnownTopic topic_;
  async::SharedReads::Wanted wanted_;
  bool takes_any_partition_ = false;
  From from_;
  std::optional<From> to_;
  Instant deadline_;
  std::shared_ptr<const async::Fetched> fetched_;
  boost::json::array gaps_;
};

Async<Response> read_records(Call& call) {
  KnownTopic topic = co_await call.services.clients.admin.describe_topic(call.name);
  Page page{call, std::move(topic)};
  co_await page.fill();
  co_await page.send();
  co_return already_sent();
}

}  // namespace

Routes record_routes() {
  return {{"GET", "/v1/topics/{}/records", Needs::reading, on_topic<Right::read>, read_records},
          {"GET", "/v1/topics/{}/events", Needs::reading, on_topic<Right::read>, follow_topic}};
}

}  // namespace runnel::gateway
