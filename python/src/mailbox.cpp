#include "python/src/mailbox.h"

#include <sys/eventfd.h>

#include "python/src/bindings.h"
#include "stream/base/logging.h"

namespace runnel::python {

Mailbox::Mailbox() {
  shared_->event = Descriptor{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  if (!shared_->event)
    throw make_error(ErrorCode::io_error, "cannot make an eventfd: {}", errno_text(errno));
}

Mailbox::Reply::Reply(Mailbox mailbox, std::uint64_t ticket)
    : mailbox_{std::make_unique<Mailbox>(std::move(mailbox))}, ticket_{ticket} {}

Mailbox::Reply::~Reply() {
  if (!mailbox_) return;
  close_or_log("a call", [this] {
    const Error closed{ErrorCode::closed, "the object was closed during the call",
                       Outcome::unknown};
    send(&closed);
  });
}

void Mailbox::Reply::send(const Error* failure, RecordPosition position) {
  const std::unique_ptr<Mailbox> mailbox = std::move(mailbox_);
  Shared& shared = *mailbox->shared_;
  const std::lock_guard lock{shared.mutex};
  if (shared.letters.empty()) ::eventfd_write(shared.event.get(), 1);
  shared.letters.push_back(
      {ticket_, failure != nullptr ? std::optional{*failure} : std::nullopt, position});
}

nb::list Mailbox::collect() const {
  std::unique_lock lock{shared_->mutex};
  eventfd_t count = 0;
  ::eventfd_read(shared_->event.get(), &count);
  const std::vector<Letter> letters = std::exchange(shared_->letters, {});
  lock.unlock();
  nb::list outcomes;
  for (const auto& [ticket, failure, position] : letters) {
    outcomes.append(nb::make_tuple(
        ticket, failure ? exception_of(*failure)
                        : nb::object{nb::make_tuple(position.partition, position.offset)}));
  }
  return outcomes;
}

void bind_mailbox(nb::module_& module) {
  Class<Mailbox>{module, "_Mailbox"}
      .def("fileno", &Mailbox::descriptor)
      .def("collect", &Mailbox::collect)
      .plain()
      .def(nb::init<>());
}

}  // namespace runnel::python
