#pragma once

#include <runnel/records.h>

#include "python/src/blocking.h"

namespace runnel::python {

void bind_record(nb::module_& module);
/// None if it is absent.
nb::object bytes_of(std::string_view text);
nb::object headers_of(HeadersView view);

/// It owns copies, so that keeping one record does not keep its whole batch.
nb::object make_record(const RecordView& view);

}  // namespace runnel::python
