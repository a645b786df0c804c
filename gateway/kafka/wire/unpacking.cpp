#include "gateway/kafka/wire/unpacking.h"

#include <lz4frame.h>
#include <runnel/units.h>
#include <snappy-c.h>
#include <zlib.h>
#include <zstd.h>

#include "gateway/kafka/wire/bytes.h"

namespace runnel::kafka {
namespace {

constexpr std::size_t step_bytes = 256_KiB;

Refusal damaged() { return {Code::corrupt_message, "its compressed records are damaged"}; }

void check_size(std::size_t bytes, std::size_t most) {
  if (bytes > most)
    throw Refusal{Code::message_too_large, "its records unpack to more than {} MiB", most >> 20};
}

struct Step {
  std::size_t taken = 0;
  std::size_t given = 0;
  bool is_at_end_of_frame = false;
};

/// `step` unpacks some of its first argument into its second.
template <class Unpack>
void unpack_in_steps(std::string_view packed, Buffer& room, std::size_t most, const Unpack& step) {
  for (Step last; !last.is_at_end_of_frame || !packed.empty();) {
    last = step(packed, std::span{room.extend(step_bytes), step_bytes});
    room.truncate(room.size() - step_bytes + last.given);
    packed.remove_prefix(last.taken);
    if (last.taken == 0 && last.given == 0) throw damaged();
    check_size(room.size(), most);
  }
}

void unpack_gzip(std::string_view packed, Buffer& room, std::size_t most) {
  constexpr int with_gzip_header = 16;
  z_stream stream{};
  if (inflateInit2(&stream, MAX_WBITS + with_gzip_header) != Z_OK) throw std::bad_alloc{};
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> end{&stream, inflateEnd};
  unpack_in_steps(packed, room, most, [&](std::string_view in, std::span<char> out) {
    stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(in.data()));
    stream.avail_in = static_cast<uInt>(in.size());
    stream.next_out = reinterpret_cast<Bytef*>(out.data());
    stream.avail_out = static_cast<uInt>(out.size());
    const int result = inflate(&stream, Z_NO_FLUSH);
    if (result != Z_OK && (result != Z_STREAM_END || inflateReset(&stream) != Z_OK))
      throw damaged();
    return Step{in.size() - stream.avail_in, out.size() - stream.avail_out, result == Z_STREAM_END};
  });
}

void unpack_lz4(std::string_view packed, Buffer& room, std::size_t most) {
  LZ4F_dctx* made = nullptr;
  if (LZ4F_isError(LZ4F_createDecompressionContext(&made, LZ4F_VERSION)) != 0)
    throw std::bad_alloc{};
  const std::unique_ptr<LZ4F_dctx, decltype(&LZ4F_freeDecompressionContext)> context{
      made, LZ4F_freeDecompressionContext};
  unpack_in_steps(packed, room, most, [&](std::string_view in, std::span<char> out) {
    Step step{in.size(), out.size()};
    const std::size_t result =
        LZ4F_decompress(context.get(), out.data(), &step.given, in.data(), &step.taken, nullptr);
    if (LZ4F_isError(result) != 0) throw damaged();
    step.is_at_end_of_frame = result == 0;
    return step;
  });
}

// No bound on the window is set here: libzstd refuses one of over 128 MiB, and touches only the
// memory that it fills.
void unpack_zstd(std::string_view packed, Buffer& room, std::size_t most) {
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context{ZSTD_createDCtx(),
                                                                     ZSTD_freeDCtx};
  if (!context) throw std::bad_alloc{};
  unpack_in_steps(packed, room, most, [&](std::string_view in, std::span<char> out) {
    ZSTD_inBuffer input{in.data(), in.size(), 0};
    ZSTD_outBuffer output{out.data(), out.size(), 0};
    const std::size_t result = ZSTD_decompressStream(context.get(), &output, &input);
    if (ZSTD_isError(result) != 0) throw damaged();
    return Step{input.pos, output.pos, result == 0};
  });
}

void unpack_snappy_block(std::string_view packed, Buffer& room, std::size_t most) {
  constexpr std::size_t most_expansion = 32;
  std::size_t size = 0;
  if (snappy_uncompressed_length(packed.data(), packed.size(), &size) != SNAPPY_OK ||
      size > packed.size() * most_expansion)
    throw damaged();
  check_size(room.size() + size, most);
  if (snappy_uncompress(packed.data(), packed.size(), room.extend(size), &size) != SNAPPY_OK)
    throw damaged();
}

// Java sends a header and then blocks with their sizes. librdkafka sends one bare block.
void unpack_snappy(std::string_view packed, Buffer& room, std::size_t most) {
  constexpr std::string_view magic{"\x82SNAPPY\0", 8};
  if (!packed.starts_with(magic)) return unpack_snappy_block(packed, room, most);
  ByteReader in{packed};
  in.take(magic.size() + 2 * sizeof(std::int32_t));
  while (!in.rest().empty()) unpack_snappy_block(in.take(in.number<std::uint32_t>()), room, most);
}

}  // namespace

std::string_view unpack(Codec codec, std::string_view packed, Buffer& room, std::size_t most) try {
  room.truncate(0);
  switch (codec) {
    case Codec::none:
      return packed;
    case Codec::gzip:
      unpack_gzip(packed, room, most);
      break;
    case Codec::snappy:
      unpack_snappy(packed, room, most);
      break;
    case Codec::lz4:
      unpack_lz4(packed, room, most);
      break;
    case Codec::zstd:
      unpack_zstd(packed, room, most);
      break;
    default:
      throw Refusal{Code::unsupported_compression_type, "there is no such codec"};
  }
  return {room.data(), room.size()};
} catch (const Malformed&) {
  throw damaged();
}

}  // namespace runnel::kafka
