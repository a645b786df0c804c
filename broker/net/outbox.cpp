#include "broker/net/outbox.h"

#include "stream/base/rare_path.h"

namespace runnel::broker {

void Outbox::add(ClientId client, Frame frame) {
  const auto found = queues_.find(client);
  if (!sessions_.has_room(client, found == queues_.end() ? 0 : found->second.bytes)) return;
  Queue& queue = queues_[client];
  queue.bytes += frame.bytes.size();
  queue.frames.push_back(std::move(frame));
}

std::vector<Instant> Outbox::send_ready(SyncPoint synced) {
  std::vector<Instant> answered;
  std::vector<std::pair<ClientId, std::string>> only_answers;
  for (auto& [client, queue] : queues_) {
    std::string ready;
    bool has_push = false;
    bool may_be_passed = true;
    for (Frame& frame : std::exchange(queue.frames, {})) {
      const bool passes = !queue.frames.empty();
      if (frame.needs > synced || (passes && !(frame.may_pass && may_be_passed))) {
        may_be_passed = may_be_passed && frame.may_be_passed;
        queue.frames.push_back(std::move(frame));
        continue;
      }
      if (passes) rare_path<"broker: a frame passes one that waits for a sync">();
      ready += frame.bytes;
      has_push = has_push || frame.is_push;
      if (frame.commit_arrival) answered.push_back(*frame.commit_arrival);
    }
    queue.bytes -= ready.size();
    // Readers first: they have further to go, and each send takes the time to wake a process.
    if (has_push) sessions_.send(client, ready);
    if (!has_push && !ready.empty()) only_answers.emplace_back(client, std::move(ready));
  }
  for (const auto& [client, ready] : only_answers) sessions_.send(client, ready);
  std::erase_if(queues_, [](const auto& entry) { return entry.second.frames.empty(); });
  return answered;
}

void Outbox::fail(const wire::FailureT& failure) {
  for (const auto& [client, queue] : std::exchange(queues_, {})) {
    std::string failures;
    for (const Frame& frame : queue.frames) {
      if (frame.writing_request != 0)
        failures += wire::encode(frame.writing_request, wire::wrap(failure));
    }
    sessions_.send(client, failures);
  }
}

}  // namespace runnel::broker
