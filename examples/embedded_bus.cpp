// A message bus inside one process, with no server to run and nothing left on disk.
#include <runnel/broker_server.h>
#include <runnel/consumer.h>
#include <runnel/producer.h>

#include <iostream>

int main() {
  const auto bus = runnel::BrokerServer::in_memory();
  runnel::Producer{bus.address()}.publish("greetings", "en", "hello");

  auto reader = runnel::Consumer{bus.address()}.open_topic("greetings");
  while (reader.has_more_records()) std::cout << reader.read_record().value << '\n';
}
