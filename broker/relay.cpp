#include "broker/relay.h"

#include "broker/limits.h"

namespace runnel::broker {
namespace {

constexpr std::size_t idle_buffer_bytes = 32_MiB;

WritableFile& open_file(const std::unordered_map<SegmentId, std::shared_ptr<WritableFile>>& files,
                        SegmentId segment) {
  const auto found = files.find(segment);
  if (found == files.end()) throw not_granted(segment);
  return *found->second;
}

}  // namespace

Relay::Relay(Config config, EventLoop& loop)
    : config_{std::move(config)},
      loop_{loop},
      segments_{direct_segments(loop, config_.data_directory)},
      pool_{std::make_shared<BufferPool>(idle_buffer_bytes)},
      sessions_{config_, *this} {
  loop_.after(config_.tick(), [this] { tick(); });
}

void Relay::take_over(Socket& socket, const wire::ProofT& proof) {
  loop_.post([this, moved = socket.move_to(loop_), proof] { sessions_.adopt(moved, proof); });
}

void Relay::tick() {
  loop_.after(config_.tick(), [this] { tick(); });
  sessions_.tick();
  // On a slow link, a client's own pings wait behind what it is sending.
  for (const auto& [client, line] : lines_) {
    if (line->incoming) sessions_.send(client, wire::encode(0, wire::wrap(wire::PingT{})));
  }
}

const std::shared_ptr<Relay::Line>& Relay::line_of(ClientId client) {
  std::shared_ptr<Line>& line = lines_[client];
  if (!line) line = std::make_shared<Line>(Line{.client = client});
  return line;
}

std::span<char> Relay::place_payload(ClientId client, std::size_t bytes) {
  return (line_of(client)->incoming = pool_->take(bytes))->span();
}

void Relay::on_request(ClientId client, wire::EnvelopeT& request) {
  const std::shared_ptr<Line> line = line_of(client);
  const std::shared_ptr<Buffer> payload = std::exchange(line->incoming, nullptr);
  if (const auto* close = request.body.AsCloseSegment()) {
    line->files.erase(SegmentId{close->segment});
    return;
  }
  if (const auto* release = request.body.AsReleaseSegment()) {
    if (const auto found = line->files.find(SegmentId{release->segment});
        found != line->files.end())
      found->second->release_cache(FilePosition{release->position}, release->bytes);
    return;
  }
  const auto* const reading = request.body.AsReadSegment();
  const std::size_t sent = payload ? payload->size() : 0;
  const Answer answer = begin(line, request.request, reading != nullptr ? reading->bytes : sent);
  try {
    if (reading != nullptr) return read(*line, *reading, answer);
    if (const auto* writing = request.body.AsWriteSegment())
      return write(*line, *writing, payload ? payload : pool_->take(0), answer);
    const auto* const syncing = request.body.AsSyncSegment();
    if (syncing == nullptr) throw wire::Violation{"asked the relay for more than file I/O"};
    open_file(line->files, SegmentId{syncing->segment}).sync([answer](const Status& failure) {
      answer(failure ? Result<std::size_t>{*failure} : 0, nullptr);
    });
  } catch (const Error& error) {
    answer(error, nullptr);
  }
}

// Charges an operation to the connection's window, which bounds its memory.
Relay::Answer Relay::begin(const std::shared_ptr<Line>& line, std::uint64_t request,
                           std::size_t bytes) {
  const std::size_t cost = wire::relay_cost(bytes);
  if (bytes > wire::max_payload_bytes || line->in_flight + cost > wire::relay_window_bytes ||
      sessions_.unsent_bytes(line->client) > 2 * wire::relay_window_bytes) {
    throw wire::Violation{"has more under way than the relay's window allows"};
  }
  line->in_flight += cost;
  return [this, weak = std::weak_ptr{line}, request, cost](Result<std::size_t> count,
                                                           const std::shared_ptr<Buffer>& payload) {
    const auto asker = weak.lock();
    if (!asker) return;
    asker->in_flight -= cost;
    if (const Error* error = count.error())
      return sessions_.send(asker->client, wire::encode(request, wire::wrap(to_wire(*error))));
    const std::size_t size = payload ? count.value() : 0;
    sessions_.send(
        asker->client,
        wire::encode(request, wire::wrap(wire::TransferredT{.bytes = count.value()}), size));
    if (size > 0) sessions_.send(asker->client, {payload->data(), size}, payload);
  };
}

void Relay::write(Line& line, const wire::WriteSegmentT& request,
                  const std::shared_ptr<Buffer>& bytes, const Answer& answer) {
  const SegmentId segment{request.segment};
  if (request.position > limits::max_segment_bytes + format::max_batch_bytes)
    throw Error{ErrorCode::limit_exceeded, "the write is past the end of the largest segment"};
  if (request.create) {
    limits::check("open segments for one relayed client", line.files.size() + 1,
                  limits::relayed_files);
    grants_.create(line.client, segment, [&](const Uuid& topic) {
      line.files.emplace(segment, segments_->create({topic, segment}));
    });
  }
  open_file(line.files, segment)
      .write(FilePosition{request.position}, bytes->span(), [answer, bytes](const Status& failure) {
        answer(failure ? Result<std::size_t>{*failure} : bytes->size(), nullptr);
      });
}

void Relay::read(const Line& line, const wire::ReadSegmentT& request, const Answer& answer) {
  const SegmentId segment{request.segment};
  const SegmentName name{grants_.topic_to_read(line.client, segment), segment};
  const std::shared_ptr<Buffer> bytes = pool_->take(request.bytes);
  segments_->read(name, FilePosition{request.position}, bytes->span(), request.afresh,
                  [answer, bytes](Result<std::size_t> count) { answer(std::move(count), bytes); });
}

}  // namespace runnel::broker
