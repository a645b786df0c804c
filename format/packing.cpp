#include "format/packing.h"

#include <lz4.h>
#include <runnel/format/batch.h>
#include <zstd.h>

#include <algorithm>

namespace runnel::format {
namespace {

struct Sizes {
  std::uint32_t plain = 0;
  std::uint32_t frame = 0;
};

constexpr std::size_t least_worth_packing = 128;
constexpr int zstd_level = 1;

/// 0 if it does not fit.
std::size_t compress(Compression codec, std::string_view plain, std::span<char> frame) {
  if (codec == Compression::lz4) {
    return LZ4_compress_default(plain.data(), frame.data(), static_cast<int>(plain.size()),
                                static_cast<int>(frame.size()));
  }
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context{ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx};
  if (!context) return 0;
  const std::size_t size = ZSTD_compressCCtx(context.get(), frame.data(), frame.size(),
                                             plain.data(), plain.size(), zstd_level);
  return ZSTD_isError(size) != 0 ? 0 : size;
}

}  // namespace

std::optional<std::size_t> pack(Compression codec, std::string_view plain, std::span<char> room) {
  if (codec == Compression::none || plain.size() < least_worth_packing) return std::nullopt;
  const std::span<char> frame = room.first(plain.size() - plain.size() / 16).subspan(sizeof(Sizes));
  const std::size_t frame_bytes = compress(codec, plain, frame);
  if (frame_bytes == 0) return std::nullopt;
  store(room.data(),
        Sizes{static_cast<std::uint32_t>(plain.size()), static_cast<std::uint32_t>(frame_bytes)});
  const std::size_t used = sizeof(Sizes) + frame_bytes;
  const std::size_t size = padded(std::max(used, plain.size() / most_expansion + 1));
  std::ranges::fill(room.first(size).subspan(used), '\0');
  return size;
}

std::optional<std::size_t> unpacked_size(std::string_view payload) {
  if (payload.size() < sizeof(Sizes)) return std::nullopt;
  const auto sizes = load<Sizes>(payload.data());
  if (sizes.frame > payload.size() - sizeof(Sizes) ||
      sizes.plain > std::min(max_batch_bytes, payload.size() * most_expansion))
    return std::nullopt;
  return sizes.plain;
}

bool unpack(Compression codec, std::string_view payload, std::span<char> plain) {
  const std::string_view frame = payload.substr(sizeof(Sizes), load<Sizes>(payload.data()).frame);
  if (codec == Compression::lz4) {
    return LZ4_decompress_safe(frame.data(), plain.data(), static_cast<int>(frame.size()),
                               static_cast<int>(plain.size())) == std::ssize(plain);
  }
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context{ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx};
  if (!context) throw std::bad_alloc{};
  return ZSTD_decompressDCtx(context.get(), plain.data(), plain.size(), frame.data(),
                             frame.size()) == plain.size();
}

}  // namespace runnel::format
