#pragma once

#include "stream/protocol/relayed_segments.h"

namespace runnel {

/// All that a client needs: its channel to the broker, and its way to the segment files.
class Connection final : public Channel {
 public:
  using Channel::Channel;

  /// From the first handshake on.
  Segments& segments() { return *segments_; }

  /// Tells the broker that a writer has ended, however long that takes. This client may stay
  /// connected for others, and the broker would count the writer as open for as long. `tried` gets
  /// the outcome of the first attempt.
  void deregister(const wire::DeregisterProducerT& request,
                  const std::function<void(const Result<>&)>& tried = {});

 private:
  void on_admitted() override;

  std::shared_ptr<Segments> segments_;
  std::shared_ptr<Segments> relay_;
  /// Owned by the relay. It connects when it is first used.
  Channel* line_for_files_ = nullptr;
  std::vector<wire::DeregisterProducerT> unanswered_farewells_;
};

}  // namespace runnel
