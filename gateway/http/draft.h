#pragma once

#include <list>

#include "gateway/http/fields.h"

namespace runnel::gateway {

/// Records from a request, with the bytes that they refer to.
class Draft {
 public:
  void add(const Fields& fields) {
    Record& record = records.emplace_back();
    record.value = keep(fields.required_bytes("value"));
    if (auto key = fields.bytes("key")) record.key = keep(std::move(*key));
    record.partition = fields.number("partition", 0, UINT32_MAX);
    std::vector<Header>& headers = headers_.emplace_back();
    for (const boost::json::value& entry : fields.list("headers")) {
      const Fields header = fields.inner(entry);
      headers.push_back(
          {keep(header.required_bytes("name")), keep(header.required_bytes("value"))});
    }
    record.headers = headers;
  }

  std::vector<Record> records;

 private:
  std::string_view keep(std::string bytes) { return bytes_.emplace_back(std::move(bytes)); }

  std::list<std::string> bytes_;
  std::list<std::vector<Header>> headers_;
};

}  // namespace runnel::gateway
