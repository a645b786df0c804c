#pragma once

#include "async/memory_budget.h"
#include "gateway/kafka/wire/codec.h"
#include "gateway/net/transport.h"
#include "stream/base/buffer.h"

namespace runnel::kafka {

/// The connection has ended, or has been silent for too long.
struct HungUp {};

/// The requests and answers of one connection, each of which comes after its size.
class Frames {
 public:
  Frames(gateway::Transport& transport, async::MemoryBudget& uploads, BufferPool& pool)
      : transport_{transport}, pool_{pool}, share_{uploads} {}

  struct Start {
    std::uint32_t size = 0;
    /// The kind of request. It means nothing in a bare SASL message.
    std::int16_t key = 0;
  };
  /// Lets go of the last frame, and waits for the next one to begin.
  Async<Start> peek();
  Async<std::string_view> read(const Start& start);
  /// Lets go of the frame now, ahead of a wait that may be long.
  void release();
  /// Whether the frame has memory of its own.
  [[nodiscard]] bool is_large() const { return large_ != nullptr; }

  Async<> send(gateway::Transport::Parts parts);

 private:
  static constexpr std::size_t size_bytes = sizeof(std::uint32_t);

  Async<> fill(std::size_t bytes);
  /// Fills the large frame's buffer from `filled` on. If the buffer reaches to the frame's end,
  /// which `is_the_rest` says, it may read the start of the next frame too.
  Async<> fill_large(std::size_t filled, bool is_the_rest);

  gateway::Transport& transport_;
  BufferPool& pool_;
  /// Input is read into this buffer, and most frames fit it. A larger frame gets `large_`.
  std::array<char, 2_KiB> ahead_{};
  std::string_view unread_;
  std::shared_ptr<Buffer> large_;
  async::MemoryBudget::Share share_;
};

}  // namespace runnel::kafka
