#include "stream/protocol/relayed_segments.h"

#include <deque>

namespace runnel {
namespace {

/// Cuts operations into pieces, and keeps those under way within the broker's window.
class RelayedSegments final : public Segments,
                              public std::enable_shared_from_this<RelayedSegments> {
 public:
  explicit RelayedSegments(std::unique_ptr<Channel> line) : line_{std::move(line)} {}

  std::shared_ptr<WritableFile> create(const SegmentName& name, std::uint64_t capacity) override;

  void read(const SegmentName& name, FilePosition position, std::span<char> bytes, bool afresh,
            ReadDone done) override {
    const auto transfer = std::make_shared<Transfer>(Transfer{std::move(done), bytes.size()});
    for_each_piece(bytes.size(), [&](std::size_t start, std::size_t size) {
      const wire::ReadSegmentT request{.segment = raw(name.id),
                                       .position = raw(position) + start,
                                       .bytes = size,
                                       .afresh = afresh};
      submit(transfer, start, request, {.in = bytes.subspan(start, size)});
    });
  }

  void await(const SegmentName& name, FilePosition position, std::size_t bytes, bool may_wait,
             DiskDone done) override {
    line_->call<wire::TransferredT>(
        wire::AwaitSegmentT{.segment = raw(name.id),
                            .position = raw(position),
                            .bytes = bytes,
                            .may_wait = may_wait},
        [done = std::move(done)](const Result<wire::TransferredT>& answer) {
          done(without_value(answer));
        });
  }

  void write(SegmentId segment, std::optional<std::uint64_t> create, FilePosition position,
             std::span<const char> bytes, DiskDone done) {
    const auto transfer = without_count(std::move(done));
    for_each_piece(bytes.size(), [&](std::size_t start, std::size_t size) {
      const wire::WriteSegmentT request{.segment = raw(segment),
                                        .position = raw(position) + start,
                                        .create = create && start == 0,
                                        .capacity = create.value_or(0)};
      submit(transfer, start, request, {.out = bytes.subspan(start, size)});
    });
  }

  void sync(SegmentId segment, DiskDone done) {
    submit(without_count(std::move(done)), 0, wire::SyncSegmentT{.segment = raw(segment)}, {});
  }

  void tell(wire::Message message) { line_->tell(std::move(message)); }

 private:
  struct Transfer {
    ReadDone done;
    std::size_t count = 0;
    std::size_t pieces_left = 0;
    /// That of the earliest piece, which the later ones may only follow from.
    std::optional<Error> failure;
    std::size_t failed_at = SIZE_MAX;
  };
  using Answered = std::function<void(Result<wire::TransferredT>)>;
  struct Piece {
    std::size_t bytes = 0;
    Answered answered;
    Task send;
  };

  static std::shared_ptr<Transfer> without_count(DiskDone done) {
    return std::make_shared<Transfer>(
        Transfer{[done = std::move(done)](const Result<std::size_t>& result) {
          done(without_value(result));
        }});
  }

  static void for_each_piece(std::size_t bytes,
                             const std::function<void(std::size_t, std::size_t)>& visit) {
    for (std::size_t start = 0; start == 0 || start < bytes; start += wire::max_payload_bytes)
      visit(start, std::min(bytes - start, wire::max_payload_bytes));
  }

  template <class Request>
  void submit(const std::shared_ptr<Transfer>& transfer, std::size_t start, const Request& request,
              Channel::Payload payload) {
    ++transfer->pieces_left;
    const std::size_t bytes = payload.in.size() + payload.out.size();
    const Answered answered = [=, this](Result<wire::TransferredT> answer) {
      in_flight_ -= wire::relay_cost(bytes);
      // The pieces that wait would otherwise each take their own turn at a broker that is gone.
      if (!answer && !line_->connected()) fail_waiting(answer.error());
      send_waiting();
      if constexpr (std::is_same_v<Request, wire::ReadSegmentT>) {
        if (failed_with(answer, ErrorCode::not_fetched))
          return read_when_fetched(transfer, start, request, payload);
      }
      finish_piece(*transfer, start, bytes, answer);
    };
    waiting_.push_back({bytes, answered, [this, request, answered, payload] {
                          line_->call<wire::TransferredT>(request, answered, payload);
                        }});
    send_waiting();
  }

  // Outside the window, which is left to writes and to reads of files.
  void read_when_fetched(const std::shared_ptr<Transfer>& transfer, std::size_t start,
                         wire::ReadSegmentT request, Channel::Payload payload) {
    request.afresh = false;
    await({.id = SegmentId{request.segment}}, FilePosition{request.position}, request.bytes, true,
          [=, this](const Result<>& fetched) {
            if (fetched) submit(transfer, start, request, payload);
            Result<wire::TransferredT> answer = wire::TransferredT{.bytes = request.bytes};
            if (!fetched) answer = tl::unexpected{fetched.error()};
            finish_piece(*transfer, start, request.bytes, answer);
          });
  }

  void fail_waiting(const Error& error) {
    for (const Piece& piece : std::exchange(waiting_, {})) {
      in_flight_ += wire::relay_cost(piece.bytes);
      piece.answered(tl::unexpected{error});
    }
  }

  void send_waiting() {
    for (; !waiting_.empty(); waiting_.pop_front()) {
      const std::size_t cost = wire::relay_cost(waiting_.front().bytes);
      if (in_flight_ + cost > wire::relay_window_bytes) return;
      in_flight_ += cost;
      waiting_.front().send();
    }
  }

  static void finish_piece(Transfer& transfer, std::size_t start, std::size_t bytes,
                           Result<wire::TransferredT>& answer) {
    if (!answer) {
      if (start < transfer.failed_at) transfer.failure = answer.error();
      transfer.failed_at = std::min(transfer.failed_at, start);

    } else if (answer.value().bytes < bytes) {
      transfer.count = std::min<std::size_t>(transfer.count, start + answer.value().bytes);
    }
    if (--transfer.pieces_left > 0) return;
    transfer.done(transfer.failure ? tl::unexpected{*transfer.failure}
                                   : Result<std::size_t>{transfer.count});
  }

  std::unique_ptr<Channel> line_;
  std::deque<Piece> waiting_;
  std::size_t in_flight_ = 0;
};

class RelayedFile final : public WritableFile, public std::enable_shared_from_this<RelayedFile> {
 public:
  RelayedFile(std::weak_ptr<RelayedSegments> relay, SegmentId id, std::uint64_t capacity)
      : relay_{std::move(relay)}, id_{id}, to_create_{capacity} {}
  RelayedFile(const RelayedFile&) = delete;
  RelayedFile& operator=(const RelayedFile&) = delete;
  ~RelayedFile() override {
    if (const auto relay = relay_.lock())
      relay->tell(wire::wrap(wire::CloseSegmentT{.segment = raw(id_)}));
  }

  void write(FilePosition position, std::span<const char> bytes, DiskDone done) override {
    relay_.lock()->write(id_, std::exchange(to_create_, std::nullopt), position, bytes,
                         open_until(std::move(done)));
  }
  void sync(DiskDone done) override { relay_.lock()->sync(id_, open_until(std::move(done))); }
  void release_cache(FilePosition position, std::uint64_t bytes) override {
    relay_.lock()->tell(wire::wrap(
        wire::ReleaseSegmentT{.segment = raw(id_), .position = raw(position), .bytes = bytes}));
  }

 private:
  DiskDone open_until(DiskDone done) {
    return [self = shared_from_this(), done = std::move(done)](const Result<>& result) {
      done(result);
    };
  }

  std::weak_ptr<RelayedSegments> relay_;
  SegmentId id_;
  /// Its capacity, until the first write.
  std::optional<std::uint64_t> to_create_;
};

std::shared_ptr<WritableFile> RelayedSegments::create(const SegmentName& name,
                                                      std::uint64_t capacity) {
  return std::make_shared<RelayedFile>(weak_from_this(), name.id, capacity);
}

}  // namespace

std::shared_ptr<Segments> relayed_segments(std::unique_ptr<Channel> line) {
  return std::make_shared<RelayedSegments>(std::move(line));
}

}  // namespace runnel
