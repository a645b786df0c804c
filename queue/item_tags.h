#pragma once

#include "queue/queue_state.h"
#include "stream/protocol/messages.h"

// How items' ids and delays are kept in the tags of their commit. docs/format.md has the names.
namespace runnel::queue {

std::string id_tag_name(std::string_view dedup_id);
/// The item of each id's tag, by the tag's name.
std::map<std::string, Offset> items_in(const wire::TagsT& found);

/// Asks for the delays that are not over.
wire::FindTagsT delays_request(std::uint64_t topic, Timestamp now);
std::map<Offset, Instant> delays_in(const wire::TagsT& found, Moment now);

/// The tags of one commit. It has no I/O and no clock.
class ItemTags {
 public:
  /// `known` is items_in() of the stored tags of the ids to come.
  ItemTags(std::map<std::string, Offset> known, Moment now) : known_{std::move(known)}, now_{now} {}

  /// Returns whether the item is new, and so is the commit's next record.
  bool add(const NewItem& item);
  std::vector<wire::TagT> take() { return std::move(tags_); }
  /// For each new item.
  [[nodiscard]] const std::vector<Instant>& not_before() const { return not_before_; }
  /// For each call of add(), if the commit starts at `first`.
  [[nodiscard]] std::vector<Offset> ids(Offset first) const;

 private:
  struct Number {
    /// It then counts from the commit's first offset.
    bool is_new = false;
    Offset value = 0;
  };

  void add_delay(std::uint32_t place, std::chrono::milliseconds delay);

  std::map<std::string, Offset> known_;
  Moment now_;
  std::map<std::string, std::uint32_t> places_;
  std::vector<Number> numbers_;
  std::vector<Instant> not_before_;
  std::vector<wire::TagT> tags_;
  /// The tag of the last item that has a delay.
  std::size_t last_delay_ = 0;
};

}  // namespace runnel::queue
