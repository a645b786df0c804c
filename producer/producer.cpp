#include <runnel/producer.h>

#include <set>

#include "producer/publisher.h"
#include "producer/registering.h"

namespace runnel {
namespace {

constexpr std::size_t max_atomic_topics = producer::CommitPipeline::max_topics;

// A writer may have a segment size of its own. So that option sets the size of a new topic, and
// need not match an existing topic's.
KnownTopic create_for_writer(Client& client, std::string_view name, const WriterOptions& options,
                             Creation creation) {
  producer::check_options(options);
  try {
    return client.create_topic(
        name, {options.partitions, options.durability, options.segment_bytes}, creation);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::conflict || !options.segment_bytes) throw;
    return client.create_topic(name, {options.partitions, options.durability}, creation);
  }
}

std::shared_ptr<Client> connect(std::string_view broker, const ClientOptions& options) {
  // The first call registers the process for membarrier, which is slow once it has a second thread.
  std::ignore = OwnerGate::is_available();
  return std::make_shared<Client>(broker, options);
}

}  // namespace

Producer::Producer(std::string_view broker, const ClientOptions& options)
    : client_{connect(broker, options)},
      publisher_{std::make_shared<producer::Publisher>(client_, producer::WriterCache::Options{})} {
}

StreamWriter Producer::open_writer(const std::shared_ptr<Client>& client, KnownTopic topic,
                                   const WriterOptions& options) {
  const producer::WriterIdentity identity =
      producer::register_writer(*client, std::move(topic), options);
  std::shared_ptr<producer::FlushCommitter> committer;
  client->loop().run([&] {
    committer = producer::FlushCommitter::start(client->connection(), identity, options);
  });
  return {client, std::move(committer)};
}

std::shared_ptr<Client> client_of(const Producer& producer) { return producer.client_; }

void Producer::close(std::chrono::nanoseconds timeout) { publisher_->close(timeout); }

ConnectionInfo Producer::connection() const { return client_->info(); }

StreamWriter Producer::create_topic(std::string_view name, const WriterOptions& options) {
  return open_writer(client_, create_for_writer(*client_, name, options, Creation::for_a_writer),
                     options);
}

StreamWriter Producer::use_topic(std::string_view name, const WriterOptions& options) {
  return open_writer(client_, create_for_writer(*client_, name, options, Creation::on_first_use),
                     options);
}

StreamWriter Producer::open_topic(std::string_view name, const WriterOptions& options) {
  producer::check_options(options);
  return open_writer(client_, client_->find_topic(name), options);
}

AtomicWriter Producer::open_atomic(const std::vector<std::string>& topics,
                                   const WriterOptions& options) {
  if (topics.size() > max_atomic_topics || options.durability == Durability::buffered) {
    throw make_error(ErrorCode::invalid_argument,
                     "an atomic commit covers at most {} durable topics", max_atomic_topics);
  }
  if (options.excludes_others())
    throw Error{ErrorCode::invalid_argument, "an atomic writer cannot be exclusive"};
  WriterOptions durable = options;
  durable.durability = Durability::durable;
  std::vector<KnownTopic> known;
  for (const std::string& name : std::set(topics.begin(), topics.end()))
    known.push_back(create_for_writer(*client_, name, durable, Creation::on_first_use));
  return {client_, std::move(known), options};
}

RecordPosition Producer::publish(std::string_view topic, std::optional<std::string_view> key,
                                 std::string_view value) {
  return publish_all(topic, std::array{Record{.key = key, .value = value}}).front();
}

std::vector<RecordPosition> Producer::publish_all(std::string_view topic,
                                                  std::span<const Record> records) {
  std::vector<RecordPosition> positions;
  auto awaited = publisher_->write(topic, records, true);
  try {
    for (auto& position : awaited) positions.push_back(position.get());
  } catch (const Error& error) {
    if (records.size() == 1 || (positions.empty() && error.outcome() == Outcome::failed)) throw;
    throw PartialWrite{error,
                       error.outcome() == Outcome::failed ? positions.size() : records.size(),
                       records.size()};
  }
  return positions;
}

std::future<RecordPosition> Producer::publish_async(std::string_view topic, const Record& record) {
  return std::move(publisher_->write(topic, {&record, 1}, false).front());
}

}  // namespace runnel
