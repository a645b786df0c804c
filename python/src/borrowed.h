#pragma once

#include <runnel/error.h>
#include <runnel/format/record.h>

#include <algorithm>
#include <vector>

#include "python/src/blocking.h"

namespace runnel::python {

/// The bytes of a str, as UTF-8, or of a contiguous buffer, which cannot be resized meanwhile.
class Borrowed {
 public:
  explicit Borrowed(nb::handle source) {
    if (nb::isinstance<nb::str>(source)) {
      Py_ssize_t size = 0;
      const char* const text = PyUnicode_AsUTF8AndSize(source.ptr(), &size);
      if (text == nullptr) throw nb::python_error{};
      PyBuffer_FillInfo(&buffer_, source.ptr(), const_cast<char*>(text), size, 1, PyBUF_SIMPLE);
    } else if (PyObject_GetBuffer(source.ptr(), &buffer_, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) != 0) {
      throw nb::python_error{};
    }
    if (!holds_objects()) return;
    PyBuffer_Release(&buffer_);
    throw nb::type_error("an array of Python objects holds their addresses, not their bytes");
  }
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;
  ~Borrowed() { PyBuffer_Release(&buffer_); }

  [[nodiscard]] std::string_view bytes() const {
    return {static_cast<const char*>(buffer_.buf), static_cast<std::size_t>(buffer_.len)};
  }

  /// Where each record starts, and the last one ends: from `offsets`, or else from the rows.
  [[nodiscard]] std::vector<std::size_t> bounds(nb::handle offsets) const {
    return offsets.is_none() ? row_bounds() : Borrowed{offsets}.as_bounds(bytes().size());
  }

 private:
  [[nodiscard]] std::string_view format() const {
    return buffer_.format == nullptr ? "B" : buffer_.format;
  }

  // A structured array's format has its fields' names between colons.
  [[nodiscard]] bool holds_objects() const {
    bool in_name = false;
    return std::ranges::any_of(format(), [&](char code) {
      in_name = in_name != (code == ':');
      return code == 'O' && !in_name;
    });
  }

  [[nodiscard]] std::vector<std::size_t> row_bounds() const {
    if (buffer_.ndim == 0 || (buffer_.ndim == 1 && (format() == "B" || format() == "b")))
      throw Error{ErrorCode::invalid_argument, "plain bytes have no rows: give offsets"};
    const auto rows = static_cast<std::size_t>(buffer_.shape[0]);
    std::vector<std::size_t> bounds(rows + 1);
    const std::size_t width = bytes().size() / std::max<std::size_t>(rows, 1);
    for (std::size_t row = 0; row <= rows; ++row) bounds[row] = row * width;
    return bounds;
  }

  [[nodiscard]] std::vector<std::size_t> as_bounds(std::size_t limit) const {
    const std::string_view kind = format().substr(format().find_first_not_of("@=<"));
    const auto width = static_cast<std::size_t>(buffer_.itemsize);
    if (kind.size() != 1 || kind.find_first_of("iIlLqQ") != 0 || buffer_.ndim != 1 ||
        bytes().empty())
      throw nb::type_error("offsets must be an array of 32- or 64-bit integers, and not empty");
    std::vector<std::size_t> bounds(bytes().size() / width);
    for (std::size_t index = 0; index < bounds.size(); ++index) {
      const char* const at = bytes().data() + index * width;
      bounds[index] = width == 4 ? format::load<std::int32_t>(at) : format::load<std::int64_t>(at);
    }
    if (!std::ranges::is_sorted(bounds) || bounds.back() > limit)
      throw Error{ErrorCode::invalid_argument,
                  "offsets must not fall, and must lie within the bytes"};
    return bounds;
  }

  Py_buffer buffer_{};
};

}  // namespace runnel::python
