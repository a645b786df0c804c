#include "tests/sim/cast.h"

#include <runnel/pattern.h>

#include "tests/sim/async_actor.h"
#include "tests/sim/atomic_actors.h"
#include "tests/sim/audits.h"
#include "tests/sim/kafka_member.h"
#include "tests/sim/kafka_producer.h"
#include "tests/sim/writer_actor.h"

namespace runnel::sim {
namespace {

std::string some_pattern() { return one_of({"a/+", "b/*", "+/1", "*"}); }

ReaderOptions some_reader_options() {
  return {.until = Until::never,
          .ack_interval = std::chrono::milliseconds{1 + below(200)},
          .read_ahead_bytes = 1 + below(8_KiB)};
}

}  // namespace

Cast::Cast(World& world, Operator& topics) : world_{world} {
  for (std::uint64_t index = 0, count = below(3); index < count; ++index) {
    const std::string name = fmt::format("group{}", index);
    if (one_in(4)) world_.late_groups.insert(name);
    groups_[name] = nullptr;
  }
  for (std::uint64_t count = 1 + below(3); count > 0; --count) topics.create_some_topic();
  for (const auto& [name, reads] : groups_) add_group(name);
  if (one_in(3)) add_copiers(topics);
  if (one_in(5)) add_queue(topics);
  if (one_in(5)) add_gateway(topics);
  if (one_in(5)) add_kafka(topics);
  if (one_in(6)) add_shippers(topics);
  add(1 + below(3), [this] { return make_writer(); });
  add(below(3), [this] { return make_atomic_writer(); });
  add(below(3), [this] { return make_reader(); });
}

void Cast::add(std::uint64_t count, const Make& make) {
  for (; count > 0; --count) roles_.push_back({make, nullptr});
}

std::vector<History*> Cast::open_topics() {
  std::vector<History*> topics = world_.living_topics();
  std::erase_if(topics, [](const History* topic) { return !topic->takes_any_writer; });
  return topics;
}

std::unique_ptr<Actor> Cast::make_writer() {
  const std::vector<History*> topics = open_topics();
  if (topics.empty()) return nullptr;
  const WriterOptions options{.flush_bytes = one_in(4) ? 1 : 1 + below(1500),
                              .flush_interval = std::chrono::milliseconds{below(20)},
                              .buffer_bytes = one_in(3) ? 1 + below(3_KiB) : 16_KiB,
                              .exclusive = world_.has_exclusive_writers && one_in(2),
                              .take_over = world_.has_exclusive_writers && one_in(3)};
  History& topic = *topics[below(topics.size())];
  if (!options.excludes_others() && one_in(4))
    return std::make_unique<BundleActor>(world_, topic, options);
  return std::make_unique<WriterActor>(world_, topic, options, one_in(3));
}

std::unique_ptr<Actor> Cast::make_atomic_writer() {
  std::vector<History*> topics = open_topics();
  std::erase_if(topics, [](const History* topic) { return topic->buffered() || one_in(6); });
  return topics.empty() ? nullptr : std::make_unique<AtomicActor>(world_, topics);
}

std::unique_ptr<Actor> Cast::make_reader() {
  const std::vector<History*> topics = world_.living_topics();
  ReaderOptions options = some_reader_options();
  options.from = one_in(4) ? From::end() : From::start();
  options.skip_damage = one_in(3);
  if (topics.empty() || one_in(3))
    return std::make_unique<ReaderActor>(world_, some_pattern(), options);
  if (one_in(3)) return std::make_unique<SamplerActor>(world_, *topics[below(topics.size())]);
  if (one_in(4)) options.until = Until::writers_closed;
  return std::make_unique<ReaderActor>(world_, *topics[below(topics.size())], options);
}

void Cast::add_group(const std::string& name) {
  ReaderOptions options = some_reader_options();
  options.group = name;
  options.ack_mode = one_in(3) ? AckMode::manual : AckMode::automatic;
  if (world_.late_groups.contains(name)) options.from = From::end();
  if (one_in(2)) {
    const std::string pattern = some_pattern();
    groups_[name] = [pattern](const History& topic) {
      return topic_matches(pattern, topic.topic.info.name);
    };
    if (one_in(3)) options.subscriber = name;
    return add(options.subscriber.empty() ? 1 + below(3) : 1, [this, pattern, options] {
      return std::make_unique<ReaderActor>(world_, pattern, options);
    });
  }
  const History* const topic = &world_.topics[below(world_.topics.size())];
  groups_[name] = [topic](const History& other) { return &other == topic; };
  add(1 + below(3), [this, topic, options] {
    return topic->doomed ? nullptr : std::make_unique<ReaderActor>(world_, *topic, options);
  });
}

void Cast::add_copiers(Operator& topics) {
  const TopicSettings settings{.partitions = 1 + below(3)};
  History* const input = topics.create("originals", settings);
  topics.keep_whole(*input);
  std::vector<History*> outputs;
  for (std::uint64_t count = 1 + below(2); count > 0; --count) {
    History& copy = *outputs.emplace_back(topics.create(fmt::format("copy{}", count), settings));
    copy.holds_copies = true;
    copy.takes_any_writer = false;
    topics.keep_whole(copy);
    audits_.emplace_back([this, input, &copy] { audit_copy(world_, *input, copy); });
  }
  const auto is_whole = [input, outputs] {
    return !input->doomed && std::ranges::none_of(outputs, &History::doomed);
  };
  groups_[CopierActor::group] = [input, is_whole](const History& topic) {
    return &topic == input && is_whole();
  };
  add(1 + below(2), [this, input, outputs, is_whole] {
    return is_whole() ? std::make_unique<CopierActor>(world_, *input, outputs) : nullptr;
  });
  add_writer_of(*input);
}

void Cast::add_queue(Operator& topics) {
  const auto make = [&](const std::string& name) {
    TopicSettings settings{.retain_until_acked = name.starts_with(queue_prefix)};
    if (world_.machine.cold_cache_bytes > 0) settings.cold_after = 1ms * below(1000);
    History* const topic = topics.create(name, settings);
    topics.keep_whole(*topic);
    // A client or the broker would make it again, as a topic that nothing here knows.
    topics.never_delete(*topic);
    // A letter that is put back has the value of an earlier item.
    topic->holds_copies = true;
    topic->takes_any_writer = false;
    return topic;
  };
  queue_ = QueueHistory{make("queues/q"), make("dead-letters/q")};
  queue_->dead_letters->allow_cleaning();
  queue_->dead_letters->has_starts = true;
  add(1 + below(2), [this] { return std::make_unique<QueueActor>(world_, *queue_); });
  if (!queue_->is_shared) return;
  queue_->items->takes_any_writer = true;
  add_writer_of(*queue_->items);
}

void Cast::add_gateway(Operator& topics) {
  std::vector<History*> own;
  for (const char* name : {"gateway/0", "gateway/1", "gateway/2"})
    topics.never_delete(*own.emplace_back(topics.create(name, topics.some_settings())));
  add(1, [this, own] { return std::make_unique<AsyncActor>(world_, own); });
}

void Cast::add_shippers(Operator& topics) {
  History* const topic = topics.create("shipped", {});
  topic->holds_copies = true;
  topic->takes_any_writer = false;
  topics.keep_whole(*topic);
  topics.never_delete(*topic);
  shipping_.topic = topic;
  add(1 + below(2), [this] { return std::make_unique<ShipperActor>(world_, shipping_); });
  audits_.emplace_back([this] { audit_shipping(world_, shipping_); });
}

void Cast::add_kafka(Operator& topics) {
  const auto setup = std::make_shared<const KafkaSetup>();
  for (std::size_t broker = 0; broker < (world_.machine.plans_journal ? 2 : 1); ++broker)
    add(1, [this, setup, broker] { return std::make_unique<KafkaHost>(world_, *setup, broker); });
  const auto make = [&](const std::string& name, const TopicSettings& settings) -> History& {
    History* const topic = topics.create(name, settings);
    topics.never_delete(*topic);
    return *topic;
  };
  const auto add_consumers = [&](std::uint64_t count, History& topic) {
    add(count,
        [this, setup, &topic] { return std::make_unique<KafkaConsumer>(world_, *setup, topic); });
  };

  TopicSettings settings = topics.some_settings();
  settings.durability = Durability::durable;
  History& written = make("kafka/written", settings);
  add(1 + below(2),
      [this, setup, &written] { return std::make_unique<KafkaProducer>(world_, *setup, written); });
  add_consumers(below(3), written);
  if (one_in(2)) {
    History& native = make("kafka/native", topics.some_settings());
    add_consumers(1, native);
    add_writer_of(native);
    return;
  }

  History& read = make("kafka/read", {.partitions = 1 + below(4)});
  topics.keep_whole(read);
  const std::size_t members = 1 + below(3);
  const auto group = std::make_shared<KafkaGroupHistory>(world_, read, members);
  for (std::size_t role = 0; role < members; ++role) {
    add(1, [this, setup, group, role, is_static = one_in(2)] {
      return std::make_unique<KafkaMember>(world_, *setup, *group, role, is_static);
    });
  }
  audits_.emplace_back([group] { group->audit(); });
  add_writer_of(read);
}

void Cast::add_writer_of(History& topic) {
  add(1, [this, &topic] {
    const WriterOptions options{.flush_bytes = 1 + below(1500)};
    return topic.doomed ? nullptr : std::make_unique<WriterActor>(world_, topic, options);
  });
}

bool Cast::has_emptied_its_queue() const { return !queue_ || is_emptied(world_, *queue_); }

void Cast::revive() {
  for (auto& [make, actor] : roles_) {
    if (!actor || !actor->alive()) actor = make();
  }
}

std::vector<Actor*> Cast::actors() const {
  std::vector<Actor*> living;
  for (const auto& [make, actor] : roles_) {
    if (actor && actor->alive()) living.push_back(actor.get());
  }
  return living;
}

std::vector<std::string> Cast::groups_on(const History& topic) const {
  std::vector<std::string> names;
  for (const auto& [name, reads] : groups_) {
    if (reads(topic)) names.push_back(name);
  }
  return names;
}

void Cast::audit(bool at_rest) const {
  if (queue_) audit_queue(world_, *queue_, at_rest);
  for (const Task& audit : audits_) audit();
}

}  // namespace runnel::sim
