#include "tests/sim/gateway_actor.h"

#include "consumer/engine/notified_batch.h"
#include "stream/base/rare_path.h"

namespace runnel::sim {

using producer::WriterCache;

GatewayActor::GatewayActor(World& home, const std::vector<History*>& topics)
    : Actor{home},
      cache_{std::make_shared<WriterCache>(
          connection,
          WriterCache::Options{1 + below(2), up_to(2s), {.flush_bytes = 1 + below(1500)}})} {
  for (History* topic : topics) targets_.push_back({topic, topic->add_series_of_writers()});
}

bool GatewayActor::idle() const {
  return unwritten_ == 0 && std::ranges::all_of(targets_, [](const Target& target) {
           return !target.opening && target.sent.empty();
         });
}

bool GatewayActor::act() {
  for (Target& target : targets_) collect(target);
  Target& target = targets_[below(targets_.size())];
  if (one_in(8)) fetch(*target.history);
  if (unwritten_ == 0 || target.opening) return !idle();
  target.opening = true;
  const auto use = [this, &target](Result<WriterCache::Writer> opened) {
    target.opening = false;
    if (const Error* error = opened.error()) return exit(*error);
    try {
      send(target, opened.value());
    } catch (const Error& error) {
      exit(error);
    }
  };
  const std::string& name = target.history->topic.info.name;
  if (const WriterCache::Writer known = cache_->find(name); known && one_in(8)) {
    cache_->renew(known, use);
  } else {
    cache_->open(name, use);
  }
  return true;
}

void GatewayActor::send(Target& target, const WriterCache::Writer& writer) {
  if (unwritten_ == 0) return;
  const std::uint64_t number = target.history->written(target.source);
  const std::unique_ptr<Draft> draft = target.history->draft(target.source, number);
  auto position =
      writer->write_buffer().write_tracked(draft->record, one_in(2), producer::WhenFull::refuse);
  if (!position.valid()) return;
  target.history->wrote(target.source);
  --unwritten_;
  // Producer::publish_async does not hold its writer while it waits, and a gateway does.
  target.sent.push_back({one_in(2) ? writer : nullptr, number, std::move(position)});
}

void GatewayActor::collect(Target& target) {
  while (!target.sent.empty() &&
         target.sent.front().position.wait_for(0s) == std::future_status::ready) {
    Sent sent = std::move(target.sent.front());
    target.sent.pop_front();
    try {
      target.history->saw(sent.position.get(),
                          target.history->value_of(target.source, sent.number));
      if (alive()) target.history->told(target.source, sent.number, Fate::committed);
    } catch (const Error& error) {
      // What failed may yet be stored, behind later records.
      unwritten_ = 0;
      if (sent.writer) cache_->drop(sent.writer, error);
      return exit(error);
    }
  }
}

void GatewayActor::fetch(History& topic) {
  if (topic.seen().empty()) return;
  const auto [partition, offset] =
      std::next(topic.seen().begin(), static_cast<long>(below(topic.seen().size())))->first;
  const TopicInfo& info = topic.topic.info;
  const Batch wanted{.partition = std::make_shared<PartitionName>(
                         PartitionName{info.name, partition, info.partition_id(partition)}),
                     .first_offset = offset};
  const wire::FindBatchesT request{.topic = topic.topic.key,
                                   .partition = partition,
                                   .offset = offset,
                                   .count = static_cast<std::uint32_t>(1 + below(4))};
  connection.call<wire::NotificationsT>(
      request, [this, &topic, wanted](Result<wire::NotificationsT> found) {
        if (const Error* error = found.error()) return exit(*error);
        const std::vector<wire::Notification> items = std::move(found.value().items);
        post([this, &topic, wanted, items] {
          expect(!items.empty(), "an offset that was read cannot be found");
          Batch next = wanted;
          for (const wire::Notification& item : items) {
            next.end_offset = item.end_offset();
            read(topic, next, item);
            next.first_offset = next.end_offset;
          }
        });
      });
}

void GatewayActor::read(History& topic, const Batch& wanted, const wire::Notification& item) {
  expect(wanted.first_offset < wanted.end_offset, "a batch that was found ends before its offset");
  if (item.content() == wire::Content::Compacted)
    return topic.saw_hole(wanted.partition->index, wanted.first_offset, wanted.end_offset);
  if (item.content() == wire::Content::Damaged) return note(consumer::catalog_damage(wanted));
  if (item.content() != wire::Content::Batch)
    return topic.saw_gap(consumer::gap_of(wanted, item.content()));
  const auto bytes = std::make_shared<std::string>(item.extent().num_bytes(), '\0');
  const auto check = [&topic, wanted, item, bytes](const Result<std::size_t>& filled) {
    Batch batch = wanted;
    // Retention, or a lag of the file system, can spoil a read. It must never give a wrong record.
    if (filled.error() != nullptr || consumer::open_batch(batch, item, *bytes, "")) return;
    rare_path<"simulation: a gateway reads at an offset">();
    for (; !batch.empty(); batch.pop_front()) topic.saw(batch.view(batch.next, batch.first_offset));
  };
  connection.segments().read({topic.topic.info.id, SegmentId{item.segment()}},
                             FilePosition{item.extent().file_offset()}, *bytes, false, check);
}

}  // namespace runnel::sim
