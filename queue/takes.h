#pragma once

#include <set>

#include "async/clients.h"
#include "queue/item_reader.h"
#include "queue/take_outcome.h"

namespace runnel::queue {

/// A client's takes. They wait on its loop, and give back the items that no caller collects.
class Takes {
 public:
  explicit Takes(async::Clients& clients) : clients_{clients}, tasks_{clients.loop} {}

  /// Any thread may call this one. The others run on the loop.
  std::shared_ptr<TakeOutcome> begin(std::string_view queue, const TakeOptions& options,
                                     Task when_ready);
  /// Makes the takes that are not collected yet, and all later ones, throw `closed`.
  void close();
  /// Waits until their items are back.
  Async<> join();

 private:
  struct Take;

  void start(const std::shared_ptr<Take>& take);
  Async<> run(std::shared_ptr<Take> take);
  Async<std::vector<QueueItem>> fetch(std::shared_ptr<Take> take);
  void ask(const std::shared_ptr<Take>& take);
  Async<std::vector<QueueItem>> read_items(const Take& take, const wire::QueueAnswerT& taken);
  void abandon(const std::shared_ptr<Take>& take);
  void give_back(Take& take);
  Async<> send_back(wire::QueueCallT call);

  async::Clients& clients_;
  async::TaskGroup tasks_;
  std::set<std::shared_ptr<Take>> undecided_;
  async::WaitList decided_;
  async::Mutex reading_;
  std::optional<ItemReader> reader_;
  bool closed_ = false;
};

}  // namespace runnel::queue
