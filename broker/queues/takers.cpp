#include "broker/queues/takers.h"

#include "broker/common/limits.h"
#include "broker/queues/batch_finder.h"
#include "stream/base/random.h"
#include "stream/protocol/queue_messages.h"

namespace runnel::broker {
namespace {

/// Keeps one take to about the bytes that it may have. Its taker reads whole batches, so those
/// count too.
class TakeBudget {
 public:
  TakeBudget(Context& context, const Topic& items) : finder_{context, items, 0} {}

  /// The end of the items from `first` on that still fit. The very first item always does.
  Offset fit(Offset first, Offset end) try {
    constexpr std::uint64_t most_bytes = queue::limits::bytes_per_take;
    while (first < end && item_bytes_ < most_bytes && finder_.searches() < most_searches) {
      const StoredFlush* const flush = finder_.at(first);
      if (flush == nullptr) return end;
      if (flush->index != last_flush_) {
        if (batch_bytes_ >= most_bytes) break;
        batch_bytes_ += flush->plain_bytes();
        last_flush_ = flush->index;
      }
      const std::uint64_t size = flush->plain_bytes() / flush->records();
      const std::uint64_t count = std::min(std::min(end, flush->extents[0].end_offset()) - first,
                                           (most_bytes - item_bytes_) / size + 1);
      item_bytes_ += count * size;
      first += count;
    }
    return first;
  } catch (const Error&) {
    // The catalog is damaged there. The taker finds that too, and reads nothing.
    return end;
  }

 private:
  static constexpr std::size_t most_searches = 64;

  BatchFinder finder_;
  std::optional<FlushIndex> last_flush_;
  std::uint64_t item_bytes_ = 0;
  std::uint64_t batch_bytes_ = 0;
};

}  // namespace

Takers::Takers(Context& context, Topics& topics, QueueSet& queues)
    : context_{context}, topics_{topics}, queues_{queues} {
  topics_.on({TopicChange::flushed}, [this](const Topic& topic) { wake(topic.name); });
}

void Takers::add(const Asker& asker, UserId user, const wire::TakeItemsT& request) {
  const std::string topic = queue::items_topic(request.queue);
  Take take{asker, user, request.count};
  queue::limits::check_take(request.count);
  if (request.lease_ms != 0) {
    queue::limits::check_lease(std::chrono::milliseconds{request.lease_ms});
    take.lease = std::chrono::milliseconds{request.lease_ms};
  }
  if (asker.request == 0 || places_.contains(asker))
    throw Error{ErrorCode::protocol, "a take needs a request number of its own"};
  limits::check("waiting takes of one user", takes_by_user_[user] + 1, limits::takes_per_user);
  ++takes_by_user_[user];
  const auto line = lines_.try_emplace(topic).first;
  places_[asker] = {line, line->second.insert(line->second.end(), take)};
  due_.insert(topic);
  if (!request.waits) ending_.push_back(asker);
}

void Takers::end_wait(ClientId client, const wire::EndWaitT& request) {
  const Asker asker{client, request.request};
  if (!places_.contains(asker)) return;
  if (request.takes_none) return answer(asker, wire::wrap(wire::TakenItemsT{}));
  ending_.push_back(asker);
}

void Takers::wake(const std::string& topic) {
  if (lines_.contains(topic)) due_.insert(topic);
}

void Takers::serve() {
  if (due_.empty() && ending_.empty()) return;
  const Topics::CatchingUp catching_up{topics_};
  while (!due_.empty()) {
    const std::string topic = *due_.begin();
    serve_line(topic);
    due_.erase(topic);
  }
  for (const Asker& asker : std::exchange(ending_, {})) {
    const auto place = places_.find(asker);
    if (place == places_.end()) continue;
    const std::string& topic = place->second.first->first;
    answer(asker,
           topics_.exists(topic)
               ? wire::wrap(wire::TakenItemsT{})
               : wire::wrap(to_wire(queue::no_such_queue(topic.substr(queue_prefix.size())))));
  }
}

void Takers::serve_line(const std::string& topic) {
  if (!topics_.exists(topic) || !lines_.contains(topic)) return;
  const auto first = [&]() -> const Take& { return lines_.at(topic).front(); };
  try {
    const Topic& items = topics_.named(topic);
    queues_.use(items, [&](QueueState& state) {
      while (lines_.contains(topic) && state.ready(items.head.ends[0]) > 0)
        answer(first().asker, wire::wrap(hand_out(items, state, first())));
    });
  } catch (const Error& error) {
    while (lines_.contains(topic)) answer(first().asker, wire::wrap(to_wire(error)));
  }
}

wire::TakenItemsT Takers::hand_out(const Topic& items, QueueState& state, const Take& take) {
  const Offset end = items.head.ends[0];
  std::vector<ItemRun> ready = state.runs(Stage::ready, take.count);
  if (state.fresh() < end) ready.push_back({state.fresh(), end});
  // Searching for the batches takes time, which most takes can be spared.
  const bool always_fits =
      take.count == 1 || (items.compression == Compression::none &&
                          items.stored_bytes() <= queue::limits::bytes_per_take);
  TakeBudget budget{context_, items};
  const std::uint64_t secret = random_id();
  wire::TakenItemsT taken;
  for (ItemRun& run : ready) {
    run.end = std::min<Offset>(run.end, run.first + take.count - taken.leases.size());
    if (!always_fits) run.end = budget.fit(run.first, run.end);
    if (run.size() == 0) break;
    const std::uint32_t tries = state.take(run, secret, take.lease).tries;
    for (Offset item = run.first; item < run.end; ++item) {
      taken.leases.emplace_back(item, secret, tries);
      if (!take.lease) holds_.emplace(take.asker.client, items.key, item, secret);
    }
  }
  require(!taken.leases.empty(), "a queue's count of ready items agrees with its rows");
  // A hold ends with the broker's run, so nothing is lost if it is not stored.
  if (take.lease) context_.catalog.require(Sync::before_telling);
  taken.topic = std::make_unique<wire::TopicStateT>(describe(items));
  taken.ready = state.ready(end);
  return taken;
}

void Takers::answer(const Asker& asker, wire::Message message) {
  context_.rounds.answer(asker, std::move(message));
  remove(places_.find(asker));
}

Takers::Places::iterator Takers::remove(Places::iterator place) {
  const auto [line, take] = place->second;
  if (--takes_by_user_[take->user] == 0) takes_by_user_.erase(take->user);
  line->second.erase(take);
  if (line->second.empty()) lines_.erase(line);
  return places_.erase(place);
}

void Takers::settled(ClientId client, TopicKey topic, std::span<const wire::QueueLease> leases) {
  for (const wire::QueueLease& lease : leases)
    holds_.erase({client, topic, lease.item(), lease.secret()});
}

void Takers::client_gone(ClientId client) {
  for (auto next = places_.lower_bound({client, 0});
       next != places_.end() && next->first.client == client;)
    next = remove(next);
  for (auto next = holds_.lower_bound({client, {}, 0, 0});
       next != holds_.end() && std::get<ClientId>(*next) == client; next = holds_.erase(next)) {
    const auto [holder, topic, item, secret] = *next;
    rare_path<"queues: the holder of an item goes">();
    abandoned_[topic].emplace_back(item, secret, 0);
    giving_back_.at_once(topic);
  }
}

void Takers::give_back_abandoned(TopicKey topic) {
  if (const Topic* const items = topics_.find(topic)) {
    const wire::SettleItemsT undo{.verdict = wire::Verdict::GiveBack, .leases = abandoned_[topic]};
    queues_.use(*items, [&](QueueState& state) { state.settle(undo, items->head.ends[0]); });
  }
  abandoned_.erase(topic);
}

}  // namespace runnel::broker
