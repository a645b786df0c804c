#pragma once

#include "producer/engine/writer_identity.h"
#include "stream/client.h"

namespace runnel::producer {

/// For application threads.
inline WriterIdentity register_writer(Client& client, KnownTopic topic,
                                      const WriterOptions& options = {}) {
  return client.loop().await<WriterIdentity>([&](const auto& done) {
    register_writer(client.connection(), std::move(topic), done, options);
  });
}

}  // namespace runnel::producer
