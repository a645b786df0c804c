// ListOffsets and DeleteRecords.
#include "gateway/kafka/call.h"

namespace runnel::kafka {
namespace {

constexpr std::int64_t latest = -1;
constexpr std::int64_t earliest = -2;

/// The broker locates a time only roughly, and does not give the record's own time. So this reads
/// on from there to the first record that is late enough.
Async<> find_time(Requester& requester, const KnownTopic& topic, Timestamp time,
                  ListOffsets::Outcome& outcome) {
  const auto partition = static_cast<std::uint32_t>(outcome.index);
  requester.user().require(Right::read, On::topic, topic.info.name);
  async::SharedReads::Wanted wanted{.partition = partition,
                                    .end = topic.info.partitions[partition].end_offset,
                                    .records = 1,
                                    .bytes = 1_MiB,
                                    .window = {.earliest = time}};
  wanted.first = co_await requester.admin.locate(topic, partition, From::event_time(time));
  while (wanted.first < wanted.end) {
    const auto fetched = co_await requester.services.clients.reads.fetch(topic, wanted);
    for (const auto& part : fetched->parts) {
      const Batch* const batch = std::get_if<Batch>(&part);
      if (batch == nullptr) continue;
      outcome.offset = static_cast<std::int64_t>(batch->first_offset);
      outcome.time = to_milliseconds(batch->view(batch->next, batch->first_offset).timestamp);
      co_return;
    }
    wanted.first = fetched->end_offset;
  }
}

Async<> find_offset(Requester& requester, const KnownTopic& topic, std::int64_t time,
                    ListOffsets::Outcome& outcome) {
  if (outcome.index < 0 || std::cmp_greater_equal(outcome.index, topic.partitions()))
    throw Refusal{Code::unknown_topic_or_partition, "there is no such partition"};
  const PartitionInfo& range = topic.info.partitions[outcome.index];
  if (time == latest || time == earliest) {
    outcome.offset =
        static_cast<std::int64_t>(time == latest ? range.end_offset : range.first_offset);
  } else if (time < 0) {
    throw Refusal{Code::unsupported_version, "a time cannot be negative"};
  } else if (const std::optional<Timestamp> since = from_milliseconds(time)) {
    co_await find_time(requester, topic, *since, outcome);
  }
}

/// By topic and partition.
using Mentions = std::map<std::pair<std::string_view, std::int32_t>, std::size_t>;

Mentions mentions_in(const ListOffsets& request) {
  Mentions mentions;
  for (const auto& [name, partitions] : request.topics) {
    for (const ListOffsets::Partition& wanted : partitions) ++mentions[{name, wanted.index}];
  }
  return mentions;
}

Async<> describe_into(Requester& requester, const std::string& name, KnownTopic& topic) {
  topic = co_await requester.admin.describe_topic(name);
}

Async<> delete_before(Requester& requester, const std::string& name,
                      const DeleteRecords::Partition& wanted, DeleteRecords::Outcome& outcome) {
  requester.user().require(Right::manage, On::topic, name);
  const std::shared_ptr<CachedTopic> open = requester.services.topics.find(name);
  co_await open->refresh();
  co_await open->require(wanted.index);
  const std::shared_ptr<const KnownTopic> topic = open->known();
  const Configs configs = configs_of(topic->info, topic->note);
  if (topic->info.compact && configs.at("cleanup.policy").find("delete") == std::string::npos)
    throw Refusal{Code::policy_violation, "the topic's cleanup.policy does not have delete"};
  const PartitionInfo& range = topic->info.partitions[wanted.index];
  wire::CleanTopicT request{.topic = topic->key, .starts = std::vector<Offset>(wanted.index + 1)};
  const Offset start = request.starts.back() =
      wanted.offset == latest ? range.end_offset : wanted.offset;
  if (start > range.end_offset) throw Refusal{Code::offset_out_of_range, "that is past the end"};
  co_await requester.admin.ask(request);
  outcome.first_offset = static_cast<std::int64_t>(std::max(start, range.first_offset));
}

}  // namespace

Async<ListOffsets::Response> answer(Requester& requester, const ListOffsets& request) {
  const Mentions mentions = mentions_in(request);
  std::set<std::string> starts;
  ListOffsets::Response response;
  for (const auto& [name, partitions] : request.topics) {
    auto& outcomes = response.topics.emplace_back(OfTopic<ListOffsets::Outcome>{name}).partitions;
    KnownTopic topic;
    std::optional<Status> described;
    for (const ListOffsets::Partition& wanted : partitions) {
      ListOffsets::Outcome& outcome =
          outcomes.emplace_back(ListOffsets::Outcome{wanted.index, Code::invalid_request});
      // A partition that is named twice is refused, as Kafka does. Otherwise one request could ask
      // for any number of searches.
      if (mentions.at({name, wanted.index}) > 1) continue;
      if (!described)
        described =
            co_await requester.attempt(describe_into(requester, name, topic), about_a_topic);
      outcome.error = described->code;
      if (outcome.error != Code::none) continue;
      const Status found = co_await requester.attempt(
          find_offset(requester, topic, wanted.time, outcome), about_a_topic);
      outcome.error = found.code;
      if (wanted.time == earliest) starts.insert(name);
    }
  }
  if (!starts.empty()) requester.services.coordinator.note_starts(requester.as_client(), starts);
  co_return response;
}

Async<DeleteRecords::Response> answer(Requester& requester, const DeleteRecords& request) {
  DeleteRecords::Response response;
  for (const auto& [name, partitions] : request.topics) {
    auto& outcomes = response.topics.emplace_back(OfTopic<DeleteRecords::Outcome>{name}).partitions;
    for (const DeleteRecords::Partition& wanted : partitions) {
      DeleteRecords::Outcome& outcome = outcomes.emplace_back(DeleteRecords::Outcome{wanted.index});
      const Status deleted = co_await requester.attempt(
          delete_before(requester, name, wanted, outcome), about_a_topic);
      outcome.error = deleted.code;
    }
  }
  co_return response;
}

}  // namespace runnel::kafka
