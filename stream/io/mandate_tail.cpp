#include "stream/io/mandate_tail.h"

#include <fmt/core.h>
#include <runnel/format/segment.h>

namespace runnel {
namespace {

// Processes of other versions share this layout: a change needs a new name in mandate_path().
struct TailLabel {
  Offset first_offset = 0;
  std::uint32_t number = 0;
  /// Of the fields above, joined with that of the batch's header, which ties the two together.
  std::uint32_t crc = 0;
};

struct TailLayout {
  struct Place {
    TailLabel label;
    std::array<char, 4096 - sizeof(TailLabel)> batch;
  };

  alignas(8) Futex published;
  std::array<char, 4096 - sizeof(Futex)> unused;
  std::array<Place, 64> places;
};
static_assert(sizeof(TailLayout) == mandate_tail_bytes);

const TailLayout& layout_of(const MemoryView& view) {
  return *reinterpret_cast<const TailLayout*>(view.bytes().data());
}

std::uint32_t crc_of(const TailLabel& label, const format::BatchHeader& header) {
  return format::crc32c({reinterpret_cast<const char*>(&label), offsetof(TailLabel, crc)}) ^
         header.header_crc;
}

}  // namespace

std::filesystem::path mandate_path(const std::filesystem::path& data_directory, const Uuid& topic,
                                   WriterId writer) {
  // The suffix is that of format 2, whose writers and readers still use it.
  return format::topic_directory(data_directory, topic) / fmt::format("{:016x}.lease", raw(writer));
}

void publish_to_tail(SharedMemory& tail, Offset first_offset, std::span<const char> batch) {
  TailLayout& layout = *reinterpret_cast<TailLayout*>(tail.writable_bytes().data());
  TailLabel label{first_offset, layout.published};
  TailLayout::Place& place = layout.places.at(label.number % layout.places.size());
  if (batch.size() > place.batch.size()) return;
  label.crc = crc_of(label, format::load<format::BatchHeader>(batch.data()));
  place.label = label;
  std::memcpy(place.batch.data(), batch.data(), batch.size());
  layout.published = label.number + 1;
  wake_all(layout.published);
}

std::shared_ptr<TailReader> TailReader::of(std::shared_ptr<const MemoryView> view) {
  if (!view || view->bytes().size() != mandate_tail_bytes) return nullptr;
  return std::shared_ptr<TailReader>{new TailReader{std::move(view)}};
}

const TailReader::Entry* TailReader::peek() {
  const TailLayout& layout = layout_of(*view_);
  published_ = layout.published;
  if (published_ - next_ > layout.places.size()) {
    next_ = published_ - static_cast<std::uint32_t>(layout.places.size());
    peeked_.reset();
  }
  while (!peeked_ && next_ != published_) {
    peeked_ = load(next_);
    if (!peeked_) ++next_;
  }
  return peeked_ ? &*peeked_ : nullptr;
}

void TailReader::pass() {
  peeked_.reset();
  ++next_;
}

WatchedFutex TailReader::watch() const { return {&layout_of(*view_).published, published_}; }

// The writer may be using the place again, so only a copy is looked at.
std::optional<TailReader::Entry> TailReader::load(std::uint32_t number) const {
  const TailLayout& layout = layout_of(*view_);
  const TailLayout::Place& place = layout.places.at(number % layout.places.size());
  const TailLabel label = place.label;
  const std::size_t size = format::load<format::BatchHeader>(place.batch.data()).batch_bytes();
  if (label.number != number || size > place.batch.size()) return std::nullopt;
  const auto batch = std::make_shared<const std::string>(place.batch.data(), size);
  const auto header = format::decode_batch_header(*batch);
  if (!header || label.crc != crc_of(label, *header)) return std::nullopt;
  return Entry{label.first_offset, *header, batch};
}

}  // namespace runnel
