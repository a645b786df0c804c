#pragma once

#include <runnel/writer_options.h>

#include <memory>
#include <mutex>
#include <vector>

#include "python/src/blocking.h"
#include "stream/base/descriptor.h"
#include "stream/base/errors.h"

namespace runnel::python {

/// Brings the outcomes of calls from the I/O threads to an event loop. No I/O thread needs the GIL.
class Mailbox {
 public:
  Mailbox();

  /// One call's way back. If it is dropped unused, the call has ended with its object.
  class Reply {
   public:
    Reply(Mailbox mailbox, std::uint64_t ticket);
    Reply(const Reply&) = delete;
    Reply& operator=(const Reply&) = delete;
    ~Reply();

    void send(const Error* failure, RecordPosition position = {});

   private:
    std::unique_ptr<Mailbox> mailbox_;
    std::uint64_t ticket_;
  };

  [[nodiscard]] std::shared_ptr<Reply> reply_to(std::uint64_t ticket) const {
    return std::make_shared<Reply>(*this, ticket);
  }
  [[nodiscard]] OnDone on_done(std::uint64_t ticket) const {
    return [reply = reply_to(ticket)](const Error* failure) { reply->send(failure); };
  }

  /// Readable while collect() has something.
  [[nodiscard]] int descriptor() const { return shared_->event.get(); }
  /// Each ticket, with its exception or its (partition, offset).
  [[nodiscard]] nb::list collect() const;

 private:
  struct Letter {
    std::uint64_t ticket = 0;
    std::optional<Error> failure;
    RecordPosition position;
  };
  struct Shared {
    Descriptor event;
    std::mutex mutex;
    std::vector<Letter> letters;
  };

  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

}  // namespace runnel::python
