#pragma once

#include "gateway/http/call.h"

namespace runnel::gateway {

/// An answer that is sent as it grows, so that its length does not cost memory. A short one is sent
/// whole. Take it only once its content is at hand, since it holds a share of the memory.
class LongAnswer {
 public:
  /// `begun` says that the exchange has begun its stream.
  static Async<LongAnswer> open(Call& call, bool begun = false);

  void add(std::string_view text) { text_ += text; }
  /// Adds a field: under `name` if the bytes are text, or else under `name`_base64.
  Async<> add_field(std::string_view name, std::string_view bytes);
  /// Adds a record as an object, which has `fields` and this content.
  Async<> add_record(boost::json::object fields, std::optional<std::string_view> key,
                     std::string_view value, HeadersView headers);
  /// Adds text as it is, and sends it in pieces if it is long.
  Async<> add_verbatim(std::string_view text);

  [[nodiscard]] bool is_full() const { return text_.size() >= piece_bytes; }
  /// Sends what it has.
  Async<> flush();
  [[nodiscard]] bool has_flushed() const { return flushed_; }

  struct Text {
    std::string bytes;
    async::MemoryBudget::Share memory;
  };
  /// What is not sent yet, when nothing more will be added.
  Text take_rest();
  /// Ends an answer in JSON.
  Async<> finish();

 private:
  static constexpr std::size_t piece_bytes = 48_KiB;

  LongAnswer(const Call& call, async::MemoryBudget::Share memory, bool begun)
      : exchange_{&call.exchange},
        visit_{call.visit.get()},
        memory_{std::move(memory)},
        begun_{begun} {}

  Exchange* exchange_;
  const Visit* visit_;
  async::MemoryBudget::Share memory_;
  bool begun_;
  bool flushed_ = false;
  std::string text_;
};

/// The answer {"FIELD": [...]} to a request that may have `after` and `limit`.
class Listing {
 public:
  static Async<Listing> open(Call& call, std::string_view field);

  /// The name that the entries come after.
  [[nodiscard]] const std::string& after() const { return after_; }
  /// Returns whether more are wanted.
  Async<bool> add(boost::json::value entry);
  Async<Response> finish();

 private:
  Listing(const Call& call, LongAnswer answer);

  LongAnswer answer_;
  std::string after_;
  std::uint64_t limit_;
  std::uint64_t count_ = 0;
};

}  // namespace runnel::gateway
