#pragma once

#include "broker/common/segment_permits.h"
#include "broker/net/claim_reader.h"
#include "broker/net/cold_cache.h"
#include "broker/net/relay_room.h"
#include "broker/net/sessions.h"
#include "stream/base/buffer.h"
#include "stream/io/pace.h"
#include "stream/io/segments.h"

namespace runnel::broker {

/// Reads and writes segments for clients that have no access to the data directory, and reads
/// cold ones for all. It has a loop of its own, so that neither their bytes nor the disk hold up
/// the broker's rounds, and must outlive that loop's last task.
class Relay final : private Sessions::Handler {
 public:
  Relay(Config config, EventLoop& loop);

  // For the broker's thread.

  SegmentPermits& permits() { return permits_; }
  /// Takes over a connection whose client has just proved itself.
  void take_over(Socket& socket, const Caller& caller, const wire::ProofT& proof);
  void disconnect(ChoiceOfCallers chosen);

 private:
  struct OpenFile {
    std::shared_ptr<WritableFile> file;
    /// None for the administrator, who could open the file itself.
    std::optional<ClaimReader> claims;
  };
  /// Lasts as long as one connection. Its files go with it: opened anew, they could report a
  /// successful sync for bytes that an earlier one had lost.
  struct RelaySession {
    ClientId client{};
    std::unordered_map<SegmentId, OpenFile> files;
    std::shared_ptr<RelayRoom::Account> account = std::make_shared<RelayRoom::Account>();
    /// The room and the payload of the request that is arriving.
    RelayRoom::Allotment allotment;
    std::shared_ptr<Buffer> incoming;
    std::size_t cold_waits = 0;
  };
  using Answer = std::function<void(Result<std::size_t>, const std::shared_ptr<Buffer>& payload)>;

  void on_request(ClientId client, wire::EnvelopeT& request) override;
  void on_client_gone(ClientId client) override { lines_.erase(client); }
  bool may_begin(ClientId client, const wire::EnvelopeT& request) override;
  std::span<char> place_payload(ClientId client, std::size_t bytes) override;

  const std::shared_ptr<RelaySession>& line_of(ClientId client);
  /// Otherwise it has the line asked again later.
  bool keeps_pace(const std::shared_ptr<RelaySession>& line, std::uint64_t bytes);
  Answer answer_to(const std::shared_ptr<RelaySession>& line, std::uint64_t request,
                   RelayRoom::Allotment allotment);
  static OpenFile& open_file(RelaySession& line, SegmentId segment);
  void create(RelaySession& line, SegmentId segment, std::uint64_t capacity);
  void write(RelaySession& line, const wire::WriteSegmentT& request,
             const std::shared_ptr<Buffer>& bytes, const Answer& answer);
  void read(const RelaySession& line, const wire::ReadSegmentT& request, const Answer& answer);
  void await(const std::shared_ptr<RelaySession>& line, const wire::AwaitSegmentT& request,
             const Answer& answer);
  SegmentName name_to_read(ClientId client, SegmentId segment);
  void tick();

  Config config_;
  EventLoop& loop_;
  SegmentPermits permits_;
  std::shared_ptr<ColdCache> cold_;
  std::shared_ptr<Segments> segments_;
  std::shared_ptr<BufferPool> pool_;
  Sessions sessions_;
  std::unordered_map<ClientId, std::shared_ptr<RelaySession>> lines_;
  std::unordered_map<UserId, Pace> paces_;
  /// Last, so that allotments which end with the relay wake nobody.
  std::shared_ptr<RelayRoom> room_;
};

}  // namespace runnel::broker
