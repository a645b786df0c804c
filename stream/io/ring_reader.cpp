#include "stream/io/ring_reader.h"

#include "stream/base/rare_path.h"

namespace runnel {

bool RingReader::start(const Read& read) {
  if (!has_rings_of(read.segment.topic)) return ask_writer(read);
  // Later, because the caller may hold a lock that its application waits for.
  loop_.post([self = shared_from_this(), read] {
    const std::size_t count = self->copy(read);
    if (count > 0 || !self->ask_writer(read)) read.done(count);
  });
  return true;
}

bool RingReader::ask_writer(const Read& read) {
  if (const auto others = waiting_.find(read.segment.id); others != waiting_.end()) {
    others->second.lock()->push_back(read);
    return true;
  }
  const auto known = topics_.find(read.segment.topic);
  if (known != topics_.end() && known->second.asked_this_period.contains(read.segment.id))
    return false;
  const auto reads = std::make_shared<std::vector<Read>>();
  const auto answered = [self = shared_from_this(), reads](std::shared_ptr<const MemoryView> view) {
    self->take_answer(reads->front().segment, std::move(view));
    for (const Read& waiting : *reads) waiting.done(self->copy(waiting));
  };
  if (!loop_.ask_for_view(ring_path(read.path), answered)) return false;
  reads->push_back(read);
  waiting_[read.segment.id] = reads;
  return true;
}

void RingReader::take_answer(const SegmentName& segment, std::shared_ptr<const MemoryView> view) {
  waiting_.erase(segment.id);
  if (topics_.empty()) end_period_later();
  TopicRings& rings = topics_[segment.topic];
  rings.asked_this_period.insert(segment.id);
  const std::uint64_t id = view ? ring_id(*view) : 0;
  if (id == 0) return rare_path<"ring: its writer does not answer">();
  rings.by_id.try_emplace(id, KnownRing{std::move(view)});
}

std::size_t RingReader::copy(const Read& read) {
  const auto known = topics_.find(read.segment.topic);
  if (known == topics_.end()) return 0;
  std::size_t filled = 0;
  for (auto& [id, ring] : known->second.by_id) {
    while (filled < read.bytes.size()) {
      const std::size_t count = copy_from_ring(*ring.view, read.segment.id, read.position + filled,
                                               read.bytes.subspan(filled));
      if (count == 0) break;
      rare_path<"ring: a reader takes bytes from it">();
      ring.used_this_period = true;
      filled += count;
    }
  }
  return filled;
}

void RingReader::end_period_later() {
  loop_.after(loop_.thresholds.ring_period, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->end_period();
  });
}

void RingReader::end_period() {
  for (auto& [topic, rings] : topics_) {
    rings.asked_this_period.clear();
    std::erase_if(rings.by_id, [](const auto& ring) { return !ring.second.used_this_period; });
    for (auto& [id, ring] : rings.by_id) ring.used_this_period = false;
  }
  std::erase_if(topics_, [](const auto& topic) { return topic.second.by_id.empty(); });
  if (!topics_.empty()) end_period_later();
}

}  // namespace runnel
