#pragma once

#include <nanobind/stl/optional.h>
#include <runnel/format/record.h>

#include <list>

#include "python/src/borrowed.h"

namespace runnel::python {

/// A record whose bytes are still Python's.
class Lent {
 public:
  Lent(nb::handle value, nb::handle key, nb::handle headers,
       std::optional<std::int64_t> timestamp_ns, std::optional<std::uint32_t> partition) {
    if (value.is_none() && key.is_none())
      throw nb::type_error("the value is None, and only a record with a key can be a tombstone");
    record = {.value = value.is_none() ? absent : value_.emplace(value).bytes(),
              .partition = partition};
    if (!key.is_none()) record.key = key_.emplace(key).bytes();
    if (timestamp_ns) record.timestamp = Timestamp{std::chrono::nanoseconds{*timestamp_ns}};
    if (headers.is_none()) return;
    for (const nb::handle entry :
         nb::hasattr(headers, "items") ? headers.attr("items")() : nb::borrow(headers)) {
      if (nb::isinstance<nb::str>(entry) || nb::len(entry) != 2)
        throw nb::type_error("each header must be a name and a value");
      const nb::object header_value = entry[1];
      headers_.push_back(
          {parts_.emplace_back(nb::object{entry[0]}).bytes(),
           header_value.is_none() ? absent : parts_.emplace_back(header_value).bytes()});
    }
    record.headers = headers_;
  }

  Record record;

 private:
  std::optional<Borrowed> value_;
  std::optional<Borrowed> key_;
  std::list<Borrowed> parts_;
  std::vector<Header> headers_;
};

/// The same with bytes of its own, for a call that Ctrl-C may leave running.
struct Copied {
  explicit Copied(const Record& lent) : record{lent} {
    record.value = keep(lent.value);
    if (lent.key) record.key = keep(*lent.key);
    for (const Header& header : lent.headers)
      headers.push_back({keep(header.name), keep(header.value)});
    record.headers = headers;
  }

  std::string_view keep(std::string_view bytes) {
    return is_absent(bytes) ? absent : parts.emplace_back(bytes);
  }

  Record record;
  std::list<std::string> parts;
  std::vector<Header> headers;
};

}  // namespace runnel::python
