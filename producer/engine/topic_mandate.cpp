#include "producer/engine/topic_mandate.h"

#include "stream/base/rare_path.h"
#include "stream/io/mandate_tail.h"

namespace runnel::producer {
namespace {

constexpr Duration pause_after_refusal = 1s;

}  // namespace

bool TopicMandate::covers(const Flush& flush, SegmentId segment, std::uint64_t sequence) const {
  return terms_ && terms_->sequence == sequence &&
         flush.packed_bytes() <= wire::max_mandate_flush_bytes &&
         (raw(segment) == terms_->open_segment || raw(segment) > terms_->last_segment) &&
         std::ranges::all_of(flush.extents(), [&terms = *terms_](const format::Extent& extent) {
           return extent.partition < terms.end_offsets.size() &&
                  terms.end_offsets[extent.partition] + extent.new_records <= terms.offset_limit;
         });
}

std::optional<std::vector<Offset>> TopicMandate::commit(const Flush& flush, SegmentId segment,
                                                        std::uint64_t sequence) {
  if (!terms_ || !covers(flush, segment, sequence)) return std::nullopt;
  if (!offer_->stands()) {
    rare_path<"mandate: its writer finds it ended">();
    terms_.reset();
    return std::nullopt;
  }
  rare_path<"mandate: a writer commits by itself">();
  ++terms_->sequence;
  std::vector<Offset> first_offsets;
  std::span<const char> batches = flush.batches();
  for (const format::Extent& extent : flush.extents()) {
    Offset& end = terms_->end_offsets[extent.partition];
    first_offsets.push_back(std::exchange(end, end + extent.new_records));
    publish_to_tail(*tail_, first_offsets.back(), batches.first(extent.num_bytes));
    batches = batches.subspan(extent.num_bytes);
  }
  return first_offsets;
}

void TopicMandate::answered(const Flush& flush, std::uint64_t sequence,
                            const wire::CommittedT& answer) {
  answered_ = sequence;
  if (!terms_) return ask();
  terms_->offset_limit = answer.offset_limit;
  if (terms_->sequence != sequence) return;
  ++terms_->sequence;
  for (std::size_t index = 0; index < flush.extents().size(); ++index) {
    const format::Extent& extent = flush.extents()[index];
    // Partitions that are added under a mandate start empty.
    if (extent.partition >= terms_->end_offsets.size())
      terms_->end_offsets.resize(extent.partition + 1);
    terms_->end_offsets[extent.partition] = answer.first_offsets[index] + extent.new_records;
  }
  if (!offer_->stands()) terms_.reset();
}

// The writer makes the mandate's name before it asks. If it made the name afterwards, the broker
// could end the mandate in between, and the name would stand for a mandate that is over.
void TopicMandate::ask() {
  EventLoop& loop = connection_.loop();
  const ConnectionInfo& info = connection_.info();
  if (asking_ || loop.now() < next_try_ || info.access != Access::direct || info.shared_file_system)
    return;
  offer_.reset();
  if (!tail_) tail_ = loop.make_shared_memory(mandate_tail_bytes);
  if (tail_)
    offer_ = tail_->offer_at(
        mandate_path(info.data_directory, identity_.topic.info.id, identity_.writer));
  if (!offer_) {
    next_try_ = loop.now() + pause_after_refusal;
    return;
  }
  asking_ = true;
  connection_.call<wire::MandateT>(identity_.request<wire::TakeMandateT>(),
                                   [weak = weak_from_this()](Result<wire::MandateT> answer) {
                                     if (const auto self = weak.lock()) self->take(answer);
                                   });
}

void TopicMandate::take(Result<wire::MandateT>& answer) {
  asking_ = false;
  if (!answer)
    next_try_ = connection_.loop().now() + pause_after_refusal;
  else if (answer.value().sequence > answered_)
    terms_ = std::move(answer.value());
}

}  // namespace runnel::producer
