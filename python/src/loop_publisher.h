#pragma once

#include <runnel/producer.h>

#include "python/src/lent_record.h"
#include "python/src/mailbox.h"

namespace runnel::python {

/// Publishes on a producer's I/O thread, so that no call waits, even for a topic's first record.
class LoopPublisher {
 public:
  explicit LoopPublisher(const Producer& producer);
  LoopPublisher(LoopPublisher&& other) noexcept = default;
  LoopPublisher& operator=(LoopPublisher&&) = delete;
  ~LoopPublisher();

  void begin(const std::string& topic, std::shared_ptr<Copied> record,
             std::shared_ptr<Mailbox::Reply> reply);
  /// Lets the calls finish, and closes the writers.
  void close(std::chrono::nanoseconds timeout);

 private:
  struct Engine;

  std::shared_ptr<Client> client_;
  std::shared_ptr<Engine> engine_;
  bool is_closed_ = false;
};

}  // namespace runnel::python
