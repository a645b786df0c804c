#include <runnel/producer.h>

#include "producer/pipeline.h"

namespace runnel {
namespace {

// A writer may have a segment size of its own, so that one only applies to a topic that is new.
KnownTopic create_for_writer(Client& client, std::string_view name, const WriterOptions& options) {
  producer::check_options(options);
  try {
    return client.create_topic(name,
                               {options.partitions, options.durability, options.segment_bytes});
  } catch (const Error& error) {
    if (error.code() != ErrorCode::conflict || !options.segment_bytes) throw;
    return client.create_topic(name, {options.partitions, options.durability});
  }
}

std::shared_ptr<producer::Pipeline> start_pipeline(Client& client, KnownTopic topic,
                                                   const WriterOptions& options) {
  producer::check_options(options);
  const producer::Registration registration = producer::register_writer(client, std::move(topic));
  std::shared_ptr<producer::Pipeline> pipeline;
  client.loop().run([&] {
    pipeline = producer::Pipeline::start(client.loop(), client.connection(), registration, options);
  });
  return pipeline;
}

}  // namespace

Producer::Producer(std::string_view broker, const ClientOptions& options)
    : client_{std::make_shared<Client>(broker, options)} {}

StreamWriter Producer::create_topic(std::string_view name, const WriterOptions& options) {
  return {client_, start_pipeline(*client_, create_for_writer(*client_, name, options), options)};
}

StreamWriter Producer::open_topic(std::string_view name, const WriterOptions& options) {
  return {client_, start_pipeline(*client_, client_->find_topic(name), options)};
}

}  // namespace runnel
