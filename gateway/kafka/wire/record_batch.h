#pragma once

#include <runnel/records.h>

#include "gateway/kafka/wire/bytes.h"
#include "gateway/kafka/wire/unpacking.h"

// Kafka's record batches of version 2, to and from Runnel's records.
namespace runnel::kafka {

/// What an idempotent producer marks a batch with.
struct Stamp {
  /// Negative if the producer is not idempotent.
  std::int64_t producer = -1;
  std::int16_t epoch = 0;
  std::int32_t first_sequence = 0;
};

/// Nothing if Runnel's times do not reach so far.
std::optional<Timestamp> from_milliseconds(std::int64_t time);
inline std::int64_t to_milliseconds(Timestamp time) {
  return std::chrono::floor<std::chrono::milliseconds>(time).time_since_epoch().count();
}

/// The first sequence of a batch that has not been checked yet. Negative if it has none.
std::int32_t first_sequence_in(std::string_view batch);

/// A batch from a producer, all of which is sound.
class IncomingBatch {
 public:
  /// Throws Refusal. It refers to `bytes`, and to `room` if they are compressed.
  IncomingBatch(std::string_view bytes, Buffer& room);

  [[nodiscard]] const Stamp& stamp() const { return stamp_; }
  [[nodiscard]] std::int32_t size() const { return count_; }
  /// What its records take in Runnel's format.
  [[nodiscard]] std::size_t stored_bytes() const { return stored_bytes_; }
  [[nodiscard]] bool lacks_a_key() const { return lacks_a_key_; }

  /// Encodes the batch as a consumer would get it from the store, but at offset 0.
  [[nodiscard]] std::string for_consumers() const;

  /// Each record that `visit` gets is valid only during that call.
  template <class Visit>
  void for_each(const Visit& visit) const {
    std::vector<Header> headers;
    ByteReader in{records_};
    for (std::int32_t index = 0; index < count_; ++index) visit(take_record(in, headers));
    if (!in.rest().empty()) throw Malformed{"it has more records than it says"};
  }

 private:
  Record take_record(ByteReader& batch, std::vector<Header>& headers) const;

  Stamp stamp_;
  std::int64_t base_time_ = 0;
  std::int32_t count_ = 0;
  std::string_view records_;
  std::size_t stored_bytes_ = 0;
  bool lacks_a_key_ = false;
};

/// Makes one batch for a consumer. Offsets must ascend, and may have holes.
class OutgoingBatch {
 public:
  OutgoingBatch(Offset first, std::size_t expected_bytes);

  /// Whether a batch that starts where this one does can have that offset.
  [[nodiscard]] bool reaches(Offset offset) const { return offset - first_ < INT32_MAX; }
  [[nodiscard]] Offset first() const { return first_; }
  [[nodiscard]] bool empty() const { return count_ == 0; }
  [[nodiscard]] std::size_t bytes() const { return bytes_.size(); }

  void add(const RecordView& record);
  void add(const Record& record, Offset offset);
  /// A consumer goes on from `end`, which may lie past the last record.
  std::string finish(Offset end, Stamp stamp = {-1, -1, -1});
  /// Gives a finished batch another first offset, which its checksum does not cover.
  static void move(std::string& batch, Offset first) { put_number(batch.data(), first); }
  /// Makes a finished batch take in the offsets up to `end`, unless it does already. Returns false
  /// if they are too many.
  static bool stretch(std::string& batch, Offset end);

 private:
  template <class AnyRecord>
  void append(const AnyRecord& record, Offset offset, std::int64_t time);

  Offset first_;
  std::string bytes_;
  std::int32_t count_ = 0;
  std::int64_t base_time_ = -1;
  std::int64_t latest_time_ = -1;
};

}  // namespace runnel::kafka
