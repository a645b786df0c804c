#pragma once

#include <runnel/records.h>

#include <vector>

#include "queue/queue_state.h"

namespace runnel::queue {

/// An item with what is known of its end, in headers in front of its own.
class DeadLetter {
 public:
  DeadLetter(const DeadItem& dead, const format::StoredRecord& item)
      : id_{std::to_string(dead.last.lease.item)}, tries_{std::to_string(dead.last.tries)} {
    // The reason is first, since behind the others it could not be told from the item's own
    // headers.
    if (!dead.reason.empty()) headers_.push_back({"reason", dead.reason});
    headers_.insert(headers_.end(), {{"id", id_}, {"tries", tries_}});
    const std::size_t added = headers_.size();
    for (const Header header : HeadersView{item.packed_headers}) headers_.push_back(header);
    record = {item.key, item.value, headers_, item.timestamp};
    if (record.value.size() + format::metadata_size(record) > max_record_bytes)
      record.headers = record.headers.subspan(added);
  }
  DeadLetter(const DeadLetter&) = delete;
  DeadLetter& operator=(const DeadLetter&) = delete;

  /// The headers that the item of a stored letter had.
  static std::vector<Header> own_headers(const format::StoredRecord& letter) {
    std::vector<Header> headers;
    for (const Header header : HeadersView{letter.packed_headers}) headers.push_back(header);
    const auto has = [&](std::size_t place, std::string_view name) {
      return place < headers.size() && headers[place].name == name;
    };
    const int id = has(0, "reason") ? 1 : 0;
    if (has(id, "id") && has(id + 1, "tries"))
      headers.erase(headers.begin(), headers.begin() + id + 2);
    return headers;
  }

  Record record;

 private:
  std::string id_;
  std::string tries_;
  std::vector<Header> headers_;
};

}  // namespace runnel::queue
