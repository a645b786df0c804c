#pragma once

#include <runnel/client_options.h>
#include <runnel/stream_writer.h>

namespace runnel {

/// A connection and an I/O thread, which its writers share and keep alive. Any thread may call it.
class Producer {
 public:
  /// Connects to the broker at "HOST:PORT", or throws.
  explicit Producer(std::string_view broker = default_broker_address,
                    const ClientOptions& options = {});

  /// Opens a writer, and first creates the topic if it is missing.
  StreamWriter create_topic(std::string_view name, const WriterOptions& options = {});
  /// Opens a writer on a topic that exists.
  StreamWriter open_topic(std::string_view name, const WriterOptions& options = {});

 private:
  std::shared_ptr<Client> client_;
};

}  // namespace runnel
