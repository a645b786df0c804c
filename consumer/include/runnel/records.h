#pragma once

#include <runnel/format/record.h>

#include <algorithm>
#include <iterator>
#include <memory>
#include <vector>

namespace runnel {

/// A stored record's headers, in the order written.
class HeadersView {
 public:
  class Iterator {
   public:
    using value_type = Header;
    using difference_type = std::ptrdiff_t;

    Iterator() = default;
    explicit Iterator(std::string_view packed) : packed_{packed} {}
    Header operator*() const {
      std::string_view rest = packed_;
      return format::take_header(rest);
    }
    Iterator& operator++() {
      format::take_header(packed_);
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return packed_.empty(); }

   private:
    std::string_view packed_;
  };

  HeadersView() = default;
  explicit HeadersView(std::string_view packed) : packed_{packed} {}
  [[nodiscard]] Iterator begin() const { return Iterator{packed_}; }
  [[nodiscard]] static std::default_sentinel_t end() { return {}; }
  [[nodiscard]] bool empty() const { return packed_.empty(); }

 private:
  std::string_view packed_;
};

/// Names one partition of one topic.
struct PartitionName {
  std::string topic;
  std::uint32_t index = 0;
  Uuid id;
  /// How many partitions the topic had when the reader got this one.
  std::uint32_t count = 0;
};

/// A record that was read. It points into the batch that holds it, and owns nothing.
struct RecordView {
  /// Starts on an 8-byte boundary. That of a tombstone is `absent`.
  std::string_view value;
  std::optional<std::string_view> key;
  HeadersView headers;
  /// The record's own event time, or else the time of its batch.
  Timestamp timestamp;
  std::string_view topic;
  std::uint32_t partition = 0;
  Offset offset = 0;
  Uuid partition_id;

  /// The same on every read. It is computed on each call.
  [[nodiscard]] Uuid id() const { return partition_id.derive(offset); }
  [[nodiscard]] bool is_tombstone() const { return is_absent(value); }
};

/// Records that follow each other in one partition, whose memory this keeps alive.
struct Batch {
  std::shared_ptr<const PartitionName> partition;
  std::shared_ptr<const void> memory;
  const char* next = nullptr;
  Offset first_offset = 0;
  Offset end_offset = 0;
  Timestamp time;
  /// Empty if the offsets are consecutive. Otherwise that of each record from `next` on, and then
  /// one that is past the end.
  std::span<const Offset> offsets{};

  [[nodiscard]] bool empty() const { return first_offset >= end_offset; }
  [[nodiscard]] std::size_t size() const {
    if (offsets.empty()) return end_offset - first_offset;
    return std::ranges::lower_bound(offsets, end_offset) - offsets.begin();
  }

  /// The record that is stored at `at` and has this offset.
  [[nodiscard]] RecordView view(const char* at, Offset offset) const {
    const format::StoredRecord stored = format::decode_record(at);
    return {stored.value,
            stored.key,
            HeadersView{stored.packed_headers},
            stored.timestamp.value_or(time),
            partition->topic,
            partition->index,
            offset,
            partition->id};
  }
  void pop_front() {
    next = format::next_record(next);
    if (!offsets.empty()) offsets = offsets.subspan(1);
    first_offset = offsets.empty() ? first_offset + 1 : std::min(offsets.front(), end_offset);
  }
};

/// What one poll returned. Its views are good for as long as it, or a copy of it, lives.
class Records {
 public:
  class Iterator {
   public:
    using value_type = RecordView;
    using difference_type = std::ptrdiff_t;

    Iterator() = default;
    explicit Iterator(std::span<const Batch> batches) : batches_{batches} { enter(); }
    RecordView operator*() const { return batches_.front().view(at_, offset_); }
    Iterator& operator++() {
      at_ = format::next_record(at_);
      offset_ = sparse_ == nullptr ? offset_ + 1 : *++sparse_;
      if (offset_ >= batches_.front().end_offset) {
        batches_ = batches_.subspan(1);
        enter();
      }
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return batches_.empty(); }

   private:
    void enter() {
      if (batches_.empty()) return;
      at_ = batches_.front().next;
      offset_ = batches_.front().first_offset;
      sparse_ = batches_.front().offsets.data();
    }

    std::span<const Batch> batches_;
    const char* at_ = nullptr;
    Offset offset_ = 0;
    const Offset* sparse_ = nullptr;
  };

  [[nodiscard]] Iterator begin() const { return Iterator{batches_}; }
  [[nodiscard]] static std::default_sentinel_t end() { return {}; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] std::size_t size() const { return size_; }
  /// None is empty.
  [[nodiscard]] const std::vector<Batch>& batches() const { return batches_; }

 private:
  friend class StreamReader;
  std::vector<Batch> batches_;
  std::size_t size_ = 0;
};

}  // namespace runnel
