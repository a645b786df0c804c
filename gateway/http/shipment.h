#pragma once

#include <deque>

#include "gateway/http/call.h"

namespace runnel::gateway {

/// The records of a log shipper's request. Each has its line's very bytes, which stay in the body.
class Shipment {
 public:
  explicit Shipment(const Call& call);

  /// Throws Refusal, which names the line.
  void add_all(std::string_view media_type, std::string_view body);

  std::vector<Record> records;

 private:
  Record& add(std::string_view value);
  void add_lines(std::string_view body, bool is_said_to_be_text);
  /// Returns the value, which it removes from `rest`.
  std::string_view add_json(std::string_view& rest);
  /// From the values of `time_fields_` as they were written, which are empty where there is none.
  [[nodiscard]] std::optional<Timestamp> time_in(std::span<const std::string_view> values) const;

  /// The one that the request names, or else the usual ones, best first.
  std::vector<std::string> time_fields_{"@timestamp", "timestamp", "time", "ts", "date"};
  bool names_time_field_ = false;
  std::string key_field_;
  std::optional<std::string> key_;
  std::deque<std::string> keys_;
};

}  // namespace runnel::gateway
