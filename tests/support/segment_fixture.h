#pragma once

#include "producer/registering.h"
#include "tests/support/stream_fixture.h"

namespace runnel::test {

/// Uses the file seam as a writer or a reader would, with nothing in between.
class SegmentTest : public StreamTest {
 protected:
  void SetUp() override {
    start_broker();
    client = std::make_unique<Client>(address, ClientOptions{.access = access});
    identity = producer::register_writer(*client, client->create_topic("t", {}));
  }

  Segments& segments() { return client->connection().segments(); }
  [[nodiscard]] std::filesystem::path path_of(const SegmentName& name) const {
    return format::segment_path(data(), name.topic, name.id);
  }

  SegmentName new_segment() {
    const auto request = identity.request<wire::OpenSegmentT>();
    return {identity.topic.info.id, SegmentId{client->request<wire::SegmentT>(request).id}};
  }

  /// Another writer's, with one record.
  SegmentName foreign_segment() {
    store({"record"});
    return {identity.topic.info.id, SegmentId{std::stoul(segment_files().back().stem())}};
  }

  SegmentName announced_segment() {
    const SegmentName name = foreign_segment();
    wire::RegisterConsumerT subscribe;
    subscribe.start = std::make_unique<wire::LocateT>(wire::LocateT{.topic = identity.topic.key});
    client->request<wire::LocatedT>(std::move(subscribe));
    client->request(wire::FetchT{.cursors = {{0, 0, 1, 10}}});
    return name;
  }

  void create_with(const SegmentName& name, std::string_view bytes) {
    client->loop().await<void>(
        [&](const auto& done) { segments().create(name, 0)->write({}, bytes, done); });
  }

  std::string read(const SegmentName& name, FilePosition position, std::size_t size) {
    std::string bytes(size, '-');
    bytes.resize(client->loop().await<std::size_t>(
        [&](const auto& done) { segments().read(name, position, bytes, false, done); }));
    return bytes;
  }

  Access access = Access::automatic;
  std::unique_ptr<Client> client;
  producer::WriterIdentity identity;
};

}  // namespace runnel::test
