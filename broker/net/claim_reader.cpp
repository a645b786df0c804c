#include "broker/net/claim_reader.h"

#include <runnel/format/segment.h>

#include "format/rewritten.h"

namespace runnel::broker {
namespace {

constexpr std::ptrdiff_t word_bytes = sizeof(std::uint64_t);
constexpr std::uint64_t position_field = offsetof(format::BatchHeader, position);
static_assert(offsetof(format::BatchHeader, segment) == position_field - word_bytes &&
              offsetof(format::BatchHeader, answered_sequence) == position_field - 2 * word_bytes);

}  // namespace

void ClaimReader::check_header(std::span<const char> bytes) const {
  const auto header = format::decode_segment_header({bytes.data(), bytes.size()});
  if (!header || header->topic != owner_.topic || header->segment != segment_ ||
      header->writer == format::rewriter ||
      std::string_view{header->name.data(), header->name.size()}.substr(0, header->name_bytes) !=
          owner_.topic_name)
    throw Error{ErrorCode::invalid_argument, "a segment must start with its own header"};
}

std::uint64_t ClaimReader::word(FilePosition position, std::span<const char> bytes,
                                std::ptrdiff_t index) const {
  if (index >= 0) return format::load<std::uint64_t>(bytes.data() + index * word_bytes);
  // The gap before a block reads as zeros.
  const std::uint64_t back = raw(end_) - raw(position) - index * word_bytes;
  if (back == word_bytes) return last_words_[1];
  return back == 2 * word_bytes ? last_words_[0] : 0;
}

// Where the batches start is the user's word too, so a header counts wherever it lies. Each holds
// its own position, which takes one comparison a word to find.
std::uint64_t ClaimReader::answered_sequence(FilePosition position,
                                             std::span<const char> bytes) const {
  if ((raw(position) | bytes.size()) % word_bytes != 0)
    throw Error{ErrorCode::invalid_argument, "a segment is written in multiples of 8 bytes"};
  if (position == FilePosition{}) check_header(bytes);
  // The check at a start leaves these out, since a power loss may take their commits.
  if (owner_.is_buffered) return 0;
  std::uint64_t latest = 0;
  std::uint64_t own_position = raw(position) - position_field;
  const char* const first = bytes.data();
  const std::ptrdiff_t words = std::ssize(bytes) / word_bytes;
#pragma GCC unroll 8
  for (std::ptrdiff_t index = 0; index < words; ++index, own_position += word_bytes) {
    if (format::load<std::uint64_t>(first + index * word_bytes) != own_position) [[likely]]
      continue;
    if (raw(position) + index * word_bytes >= raw(format::first_batch_position) &&
        word(position, bytes, index - 1) == raw(segment_))
      latest = std::max(latest, word(position, bytes, index - 2));
  }
  return latest;
}

void ClaimReader::pass(FilePosition position, std::span<const char> bytes) {
  const std::ptrdiff_t words = std::ssize(bytes) / word_bytes;
  last_words_ = {word(position, bytes, words - 2), word(position, bytes, words - 1)};
  end_ = position + bytes.size();
}

}  // namespace runnel::broker
