#include "broker/net/relay.h"

#include "broker/common/limits.h"
#include "stream/base/rare_path.h"
#include "stream/io/segment_tail.h"

namespace runnel::broker {
namespace {

constexpr std::size_t idle_buffer_bytes = 32_MiB;
constexpr std::size_t room_bytes = 128_MiB;

}  // namespace

Relay::Relay(Config config, EventLoop& loop)
    : config_{std::move(config)},
      loop_{loop},
      cold_{config_.cold ? std::make_shared<ColdCache>(config_, loop) : nullptr},
      segments_{direct_segments(loop, config_.data_directory, config_.shared_file_system, cold_)},
      pool_{std::make_shared<BufferPool>(idle_buffer_bytes)},
      sessions_{config_, *this},
      room_{std::make_shared<RelayRoom>(loop, room_bytes)} {
  loop_.after(config_.tick(), [this] { tick(); });
}

void Relay::take_over(Socket& socket, const Caller& caller, const wire::ProofT& proof) {
  loop_.post([this, moved = socket.move_to(loop_), caller, proof] {
    sessions_.adopt(moved, caller, proof);
  });
}

void Relay::disconnect(ChoiceOfCallers chosen) {
  loop_.post([this, chosen = std::move(chosen)] { sessions_.close_those_of(chosen); });
}

void Relay::tick() {
  loop_.after(config_.tick(), [this] { tick(); });
  sessions_.tick();
  if (cold_) cold_->tick();
  // A client that never closed its files would keep their space after they are deleted.
  for (const auto& [client, line] : lines_) {
    std::erase_if(line->files,
                  [this](const auto& entry) { return !permits_.appends.is_open(entry.first); });
  }
}

const std::shared_ptr<Relay::RelaySession>& Relay::line_of(ClientId client) {
  std::shared_ptr<RelaySession>& line = lines_[client];
  if (!line) line = std::make_shared<RelaySession>(RelaySession{.client = client});
  return line;
}

bool Relay::may_begin(ClientId client, const wire::EnvelopeT& request) {
  const auto* const reading = request.body.AsReadSegment();
  const std::uint64_t bytes = reading != nullptr ? reading->bytes : request.payload_bytes;
  if (bytes > wire::max_payload_bytes)
    throw wire::Violation{"asked the relay for too many bytes at once"};
  if (request.payload_bytes > 0 && request.body.AsWriteSegment() == nullptr)
    throw wire::Violation{"sent bytes that were not asked for"};
  if (request.body.AsCloseSegment() != nullptr || request.body.AsReleaseSegment() != nullptr ||
      request.body.AsAwaitSegment() != nullptr)
    return true;
  const std::shared_ptr<RelaySession>& line = line_of(client);
  if (line->allotment) return true;
  // Before it takes room, which others would otherwise wait for.
  if (!keeps_pace(line, bytes)) return false;
  line->allotment = room_->take(line->account, wire::relay_cost(bytes),
                                [this, weak = std::weak_ptr{line}](RelayRoom::Allotment allotment) {
                                  const auto asker = weak.lock();
                                  if (!asker) return;
                                  asker->allotment = std::move(allotment);
                                  sessions_.resume(asker->client);
                                });
  return line->allotment != nullptr;
}

bool Relay::keeps_pace(const std::shared_ptr<RelaySession>& line, std::uint64_t bytes) {
  const Caller& caller = sessions_.caller(line->client);
  if (caller.max_bytes_per_second == 0) return true;
  Pace& pace = paces_[caller.user];
  const Duration delay = pace.delay(loop_.now(), caller.max_bytes_per_second);
  if (delay == Duration{}) {
    pace.spend(bytes);
    return true;
  }
  rare_path<"relay: a user is held to its rate">();
  loop_.after(delay, [this, weak = std::weak_ptr{line}] {
    if (const auto waiting = weak.lock()) sessions_.resume(waiting->client);
  });
  return false;
}

std::span<char> Relay::place_payload(ClientId client, std::size_t bytes) {
  return (line_of(client)->incoming = pool_->take(bytes))->span();
}

void Relay::on_request(ClientId client, wire::EnvelopeT& request) {
  const std::shared_ptr<RelaySession> line = line_of(client);
  const std::shared_ptr<Buffer> payload = std::exchange(line->incoming, nullptr);
  if (const auto* close = request.body.AsCloseSegment()) {
    line->files.erase(SegmentId{close->segment});
    return;
  }
  if (const auto* release = request.body.AsReleaseSegment()) {
    if (const auto found = line->files.find(SegmentId{release->segment});
        found != line->files.end())
      found->second.file->release_cache(FilePosition{release->position}, release->bytes);
    return;
  }
  const Answer answer = answer_to(line, request.request, std::exchange(line->allotment, nullptr));
  try {
    if (const auto* reading = request.body.AsReadSegment()) return read(*line, *reading, answer);
    if (const auto* waiting = request.body.AsAwaitSegment()) return await(line, *waiting, answer);
    if (const auto* writing = request.body.AsWriteSegment())
      return write(*line, *writing, payload ? payload : pool_->take(0), answer);
    const auto* const syncing = request.body.AsSyncSegment();
    if (syncing == nullptr) throw wire::Violation{"asked the relay for more than file I/O"};
    open_file(*line, SegmentId{syncing->segment}).file->sync([answer](const Result<>& synced) {
      answer(synced.map([] { return std::size_t{0}; }), nullptr);
    });
  } catch (const Error& error) {
    answer(tl::unexpected{error}, nullptr);
  }
}

// The allotment lasts until the disk is done and the kernel has taken the whole answer.
Relay::Answer Relay::answer_to(const std::shared_ptr<RelaySession>& line, std::uint64_t request,
                               RelayRoom::Allotment allotment) {
  struct Outgoing {
    RelayRoom::Allotment allotment;
    std::string frame;
    std::shared_ptr<Buffer> payload;
  };
  return [this, weak = std::weak_ptr{line}, request, allotment = std::move(allotment)](
             Result<std::size_t> count, const std::shared_ptr<Buffer>& payload) {
    const auto asker = weak.lock();
    if (!asker) return;
    const std::size_t size = payload ? count.value_or(0) : 0;
    wire::Message message = count ? wire::wrap(wire::TransferredT{.bytes = *count})
                                  : wire::wrap(to_wire(count.error()));
    const auto outgoing = std::make_shared<Outgoing>(
        Outgoing{allotment, wire::encode(request, std::move(message), size), payload});
    sessions_.send(asker->client, outgoing->frame, outgoing);
    if (size > 0) sessions_.send(asker->client, {payload->data(), size}, outgoing);
  };
}

Relay::OpenFile& Relay::open_file(RelaySession& line, SegmentId segment) {
  const auto found = line.files.find(segment);
  if (found == line.files.end()) throw not_granted(segment);
  return found->second;
}

void Relay::create(RelaySession& line, SegmentId segment, std::uint64_t capacity) {
  limits::check("open segments for one relayed client", line.files.size() + 1,
                limits::relayed_files);
  permits_.create(line.client, segment, [&](const Uuid& topic) {
    // Ids can be guessed, and a file that a crash left unknown to the catalog would stop the start.
    Appends::Owner owner = permits_.appends.owner_of(segment);
    OpenFile made{.file = segments_->create({topic, segment}, capacity)};
    if (owner.user != admin_id) made.claims.emplace(segment, std::move(owner));
    line.files.emplace(segment, std::move(made));
  });
}

void Relay::write(RelaySession& line, const wire::WriteSegmentT& request,
                  const std::shared_ptr<Buffer>& bytes, const Answer& answer) {
  const SegmentId segment{request.segment};
  const FilePosition position{request.position};
  if (request.position > limits::max_segment_bytes + format::max_batch_bytes)
    throw Error{ErrorCode::limit_exceeded, "the write is past the end of the largest segment"};
  if (request.create) create(line, segment, request.capacity);
  auto& [file, claims] = open_file(line, segment);
  file->limit_growth(permits_.appends.begin(
      segment,
      {.position = position,
       .bytes = bytes->size(),
       .ahead = most_growth_ahead(loop_.thresholds, position, bytes->size()),
       .answered_sequence = claims ? claims->answered_sequence(position, bytes->span()) : 0}));
  if (claims) claims->pass(position, bytes->span());
  file->write(position, bytes->span(),
              [this, segment, position, answer, bytes](const Result<>& written) {
                permits_.appends.finish(segment, position, !written);
                answer(written.map([&] { return bytes->size(); }), nullptr);
              });
}

// A direct client has no permits, and is an administrator.
SegmentName Relay::name_to_read(ClientId client, SegmentId segment) {
  const auto object = cold_ && sessions_.caller(client).user == admin_id
                          ? config_.cold->index.find(segment)
                          : std::nullopt;
  return {object ? object->topic : permits_.topic_to_read(client, segment), segment};
}

// It holds no room, so a slow cold store keeps nobody else waiting.
void Relay::await(const std::shared_ptr<RelaySession>& line, const wire::AwaitSegmentT& request,
                  const Answer& answer) {
  const SegmentName name = name_to_read(line->client, SegmentId{request.segment});
  limits::check("reads of one client that wait for the cold store", line->cold_waits + 1,
                limits::cold_waits);
  ++line->cold_waits;
  segments_->await(name, FilePosition{request.position},
                   std::min(request.bytes, wire::max_payload_bytes), request.may_wait,
                   [weak = std::weak_ptr{line}, answer](const Result<>& awaited) {
                     if (const auto asker = weak.lock()) --asker->cold_waits;
                     answer(awaited.map([] { return std::size_t{0}; }), nullptr);
                   });
}

void Relay::read(const RelaySession& line, const wire::ReadSegmentT& request,
                 const Answer& answer) {
  const SegmentName name = name_to_read(line.client, SegmentId{request.segment});
  const std::shared_ptr<Buffer> bytes = pool_->take(request.bytes);
  segments_->read(name, FilePosition{request.position}, bytes->span(), request.afresh,
                  [answer, bytes](Result<std::size_t> count) { answer(std::move(count), bytes); });
}

}  // namespace runnel::broker
