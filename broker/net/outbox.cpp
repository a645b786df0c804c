#include "broker/net/outbox.h"

#include "stream/base/rare_path.h"

namespace runnel::broker {

void Outbox::add(ClientId client, Frame frame) {
  const auto found = queues_.find(client);
  if (!sessions_.has_room(client, found == queues_.end() ? 0 : found->second.bytes)) return;
  Queue& queue = queues_[client];
  // A frame keeps its place by waiting at least as long as those that it may not pass.
  frame.after =
      std::max(frame.after, frame.order == Order::strict ? queue.last : queue.last_strict);
  queue.last = std::max(queue.last, frame.after);
  if (frame.order == Order::strict) queue.last_strict = frame.after;
  queue.bytes += frame.bytes.size();
  queue.frames.push_back(std::move(frame));
}

std::vector<Instant> Outbox::send_ready(SyncPoint synced) {
  std::vector<Instant> answered;
  std::vector<std::pair<ClientId, std::string>> only_answers;
  for (auto& [client, queue] : queues_) {
    std::string ready;
    bool has_push = false;
    for (Frame& frame : std::exchange(queue.frames, {})) {
      if (frame.after > synced) {
        queue.frames.push_back(std::move(frame));
        continue;
      }
      if (!queue.frames.empty()) rare_path<"broker: a frame passes one that waits for a sync">();
      ready += frame.bytes;
      has_push = has_push || frame.is_push;
      if (frame.commit_arrival) answered.push_back(*frame.commit_arrival);
    }
    queue.bytes -= ready.size();
    // Each send takes the time to wake a process. Readers are served first, because they must still
    // read the records that they hear of.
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
