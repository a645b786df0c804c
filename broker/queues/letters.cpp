#include "broker/queues/letters.h"

#include "stream/base/rare_path.h"

namespace runnel::broker {
namespace {

constexpr std::string_view damaged_reason = "damaged: ";

using Visit = std::function<void(const Parcel&, Offset, const format::StoredRecord*)>;

/// For parcels that lie in one batch.
void visit_batch(StoredBatches& batches, std::span<Parcel> together, const Visit& visit) {
  auto next = together.begin();
  const auto visit_wanted = [&](const FoundRecord& found) {
    while (next != together.end() && next->run.end <= found.offset) ++next;
    if (next != together.end() && next->run.first <= found.offset) {
      const format::StoredRecord record = format::decode_record(found.bytes.data());
      visit(*next, found.offset, &record);
    }
    return next != together.end();
  };
  try {
    if (together[0].damage.empty())
      batches.scan(together[0].flush, together[0].flush.extents[0], visit_wanted);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::damaged) throw;
    for (Parcel& parcel : together) parcel.damage = error.what();
  }
  for (const Parcel& parcel : together) {
    if (parcel.damage.empty()) continue;
    for (Offset offset = parcel.run.first; offset < parcel.run.end; ++offset)
      visit(parcel, offset, nullptr);
  }
}

/// Visits each offset of the parcels. The record is null if its batch is damaged.
void for_each_record(StoredBatches& batches, std::span<Parcel> parcels, const Visit& visit) {
  while (!parcels.empty()) {
    // Neighbours in one batch share its read, since a batch may have thousands of parcels.
    const auto other = std::ranges::find_if(parcels, [&](const Parcel& parcel) {
      return parcel.flush.index != parcels[0].flush.index || parcel.damage != parcels[0].damage ||
             parcel.flush.extents.empty() != parcels[0].flush.extents.empty();
    });
    const std::span<Parcel> together{parcels.begin(), other};
    parcels = parcels.subspan(together.size());
    visit_batch(batches, together, visit);
  }
}

std::string reason_of_damage(const Parcel& parcel) {
  rare_path<"queues: a letter stands for a damaged record">();
  return std::string{damaged_reason} + parcel.damage;
}

std::vector<Header> headers_of(const format::StoredRecord& record, std::vector<Header> front = {}) {
  for (std::string_view rest = record.packed_headers; !rest.empty();)
    front.push_back(format::take_header(rest));
  return front;
}

}  // namespace

void write_letters(StoredBatches& items, std::span<Parcel> parcels, OwnWriter& letters) {
  const auto write = [&](const Parcel& parcel, Offset offset, const format::StoredRecord* found) {
    if (found != nullptr && parcel.run.is_only_suspected()) return;
    const format::StoredRecord item = found != nullptr ? *found : format::StoredRecord{absent};
    const std::string reason = found != nullptr ? parcel.run.reason : reason_of_damage(parcel);
    const std::string id = std::to_string(offset);
    const std::string tries = std::to_string(parcel.run.tries);
    const std::vector<Header> added{{"reason", reason}, {"id", id}, {"tries", tries}};
    const std::vector<Header> headers = headers_of(item, added);
    Record letter{item.key, item.value, headers, item.timestamp};
    if (letter.value.size() + format::metadata_size(letter) > max_record_bytes)
      letter.headers = letter.headers.subspan(added.size());
    letters.add(letter);
  };
  for_each_record(items, parcels, write);
}

std::uint64_t restore_items(StoredBatches& dead, std::span<Parcel> parcels, OwnWriter& items,
                            OwnWriter& letters) {
  std::uint64_t restored = 0;
  const auto restore = [&](const Parcel& parcel, Offset, const format::StoredRecord* letter) {
    if (letter == nullptr) {
      const std::string reason = reason_of_damage(parcel);
      return letters.add({.value = absent, .headers = std::array{Header{"reason", reason}}});
    }
    const std::vector<Header> headers = headers_of(*letter);
    Record record{letter->key, letter->value, headers, letter->timestamp};
    const auto has = [&](std::size_t place, std::string_view name) {
      return place < headers.size() && headers[place].name == name;
    };
    if (is_absent(record.value) && has(0, "reason") && headers[0].value.starts_with(damaged_reason))
      return letters.add(record);
    // Letters of format 2 may have no reason.
    const std::size_t id = has(0, "reason") ? 1 : 0;
    if (has(id, "id") && has(id + 1, "tries")) record.headers = record.headers.subspan(id + 2);
    items.add(record);
    ++restored;
  };
  for_each_record(dead, parcels, restore);
  return restored;
}

}  // namespace runnel::broker
